# pkg-config's name for MPI. `make examples` leaves this one out where there is none.
MPI_PACKAGE ?= mpi-c
HAS_MPI := $(shell $(PKG_CONFIG) --exists $(MPI_PACKAGE) 2>/dev/null && echo yes)
MPI_FLAGS = $(if $(HAS_MPI),$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MPI_PACKAGE))))
TIDY_EXTRA_FLAGS += $(MPI_FLAGS) -Iexamples/mpi

$(BUILD)/objects/examples/mpi/mnist_mpi.o: private COMPILE += $(MPI_FLAGS)

$(BUILD)/examples/mnist_mpi: $(BUILD)/objects/examples/mpi/mnist_mpi.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK_PROGRAM) $(shell $(PKG_CONFIG) --libs $(MPI_PACKAGE))

examples: $(if $(HAS_MPI),$(BUILD)/examples/mnist_mpi)
