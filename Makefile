# `make help` lists the targets and options.

VERSION := $(shell sed -n 's/^\#define GDNN_VERSION "\(.*\)"/\1/p' include/gdnn.h)
SONAME := libgdnn.so.1

BUILD ?= build
# `make install` installs what was last built, without being told its options again.
ifneq ($(filter install install-strip,$(MAKECMDGOALS)),)
$(eval $(file <$(BUILD)/options))
endif

CFLAGS ?= -O2 -g1
PKG_CONFIG ?= pkg-config
IO ?= 1
BLAS ?= none
# A build in another folder keeps its libraries there too.
LIB ?= $(if $(filter build,$(BUILD)),lib,$(BUILD)/lib)

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wno-unused-parameter
# These follow the user's CFLAGS, since the same bits depend on them.
STRICT_FLAGS := -std=c11 -D_XOPEN_SOURCE=700 -fno-fast-math -ffp-contract=off -fno-math-errno -pthread
COMPILE = $(CC) -Iinclude $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(STRICT_FLAGS) -MMD -MP

MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))
ISAS := portable $(if $(filter x86_64,$(MACHINE)),avx2 avx512) $(if $(filter aarch64 arm64,$(MACHINE)),neon)
ISA_FLAGS_avx2 := -mavx2 -mfma -mbmi -mprfchw
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl
ISA_FLAGS_bf16 := $(ISA_FLAGS_avx512) -mavx512bf16

# GCC's first scheduling pass makes the tiles spill.
ISA_FLAGS_neon = $(if $(findstring clang,$(shell $(CC) --version)),,-fno-schedule-insns)

BLAS_PACKAGE_openblas := openblas
BLAS_PACKAGE_reference := blas-netlib
ifeq ($(filter none openblas reference,$(BLAS)),)
$(error BLAS must be openblas or reference, not $(BLAS))
endif
PACKAGES := $(strip $(if $(filter 1,$(IO)),jansson zlib) $(BLAS_PACKAGE_$(BLAS)))
FEATURE_FLAGS := $(if $(filter 1,$(IO)),-DGDNN_WITH_IO) $(if $(filter-out none,$(BLAS)),-DGDNN_WITH_CBLAS)
# Expanded late, so that `make setup` runs before the packages are there.
package_flags = $(if $(PACKAGES),$(shell $(PKG_CONFIG) $(1) $(PACKAGES)))
SOURCE_FLAGS = -Isrc $(FEATURE_FLAGS) $(call package_flags,--cflags)
DEPENDENCY_LIBS = $(call package_flags,--libs) -lm -pthread

KERNELS := $(filter-out src/kernels/pairs.c,$(wildcard src/kernels/*.c))
# The kernels of products are compiled once more, with another multiply.
BF16_KERNELS := $(if $(filter avx512,$(ISAS)),$(addprefix src/kernels/,pairs.c tile.c sparse.c gather.c))
IO_SOURCES := $(if $(filter 1,$(IO)),$(filter-out src/io/absent.c,$(wildcard src/io/*.c)),src/io/absent.c)
SOURCES := $(filter-out src/kernels/% src/io/%,$(wildcard src/*/*.c)) $(IO_SOURCES)
OBJECTS := $(foreach isa,$(ISAS),$(KERNELS:%.c=$(BUILD)/objects/%.$(isa).o)) \
	$(BF16_KERNELS:%.c=$(BUILD)/objects/%.bf16.o) $(SOURCES:%.c=$(BUILD)/objects/%.o)
STATIC := $(LIB)/libgdnn.a
SHARED := $(LIB)/libgdnn.so
LINK_PROGRAM = $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(STATIC) $(DEPENDENCY_LIBS) $(LDLIBS)

.PHONY: all clean help FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(STATIC) $(SHARED) ## Build libgdnn.a and libgdnn.so in lib/

# Everything depends on this record of the options, so changing one rebuilds.
quote = '$(subst ','\'',$(1))'
OPTIONS := $(foreach name,CC AR CPPFLAGS CFLAGS LDFLAGS IO BLAS,$(call quote,$(name) := $(subst $$,$$$$,$($(name)))))
$(BUILD)/options: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' $(OPTIONS) | cmp -s - $@ || printf '%s\n' $(OPTIONS) > $@

COMPILE_LIBRARY = $(COMPILE) $(SOURCE_FLAGS) -fPIC -fvisibility=hidden -fno-semantic-interposition

$(BUILD)/objects/src/%.o: src/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE_LIBRARY) -c $< -o $@

define KERNEL_RULE
$$(BUILD)/objects/src/kernels/%.$(1).o: src/kernels/%.c $$(BUILD)/options
	@mkdir -p $$(@D)
	$$(COMPILE_LIBRARY) -DGDNN_ISA_$(1) $$(ISA_FLAGS_$(1)) -c $$< -o $$@
endef
$(foreach isa,$(ISAS) bf16,$(eval $(call KERNEL_RULE,$(isa))))

$(STATIC): $(OBJECTS)
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(SHARED).$(VERSION): $(OBJECTS) src/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,src/exports.map \
		-o $@ $(OBJECTS) $(DEPENDENCY_LIBS) $(LDLIBS)

$(SHARED): $(SHARED).$(VERSION)
	ln -sf $(<F) $(LIB)/$(SONAME)
	ln -sf $(SONAME) $@

clean: ## Remove all that was built
	rm -rf $(BUILD) $(LIB)/libgdnn.*

help: ## List the targets
	@sed -n 's/^\([a-z/-]*\):.* ## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | awk -F'|' '{printf "  %-18s %s\n", $$1, $$2}'
	@echo 'Options: IO=0  BLAS=openblas|reference  PREFIX  DESTDIR  CC  CFLAGS  LDFLAGS  DATA=folder  ARGS="--help"'

include pkgconfig/install.mk pkgconfig/abi.mk examples/examples.mk tests/tests.mk
include $(wildcard $(foreach area,examples io parity bench hosts fuzz hard huge coverage,tests/$(area)/$(area).mk))
include docs/docs.mk .ci/checks.mk
-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d)
