# One program holds the suites. Each file in a folder that mirrors src/ is a suite, named by its path.

TEST_FOLDERS := support kernels core gemm net layers losses optim train examples $(if $(filter 1,$(IO)),io parity,no_io)
TEST_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard $(TEST_FOLDERS:%=tests/%/*.c)))
LINK_TESTS = $(LINK_PROGRAM) $(shell $(PKG_CONFIG) --libs check)

.PHONY: test

$(BUILD)/objects/tests/%.o: tests/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -Wno-conversion -Wno-shadow -Itests $(SOURCE_FLAGS) $(shell $(PKG_CONFIG) --cflags check) -c $< -o $@

$(BUILD)/tests: $(TEST_OBJECTS) $(STATIC)
	$(LINK_TESTS) -Wl,--wrap=gdnn_nanoseconds

test: all $(BUILD)/tests ## Run the tests, or with ONLY=text the suites whose path holds it
	$(RUNNER) $(BUILD)/tests $(ONLY)

# Other builds, each in a folder of its own.

.PHONY: test-no-io test-blas test-cross

test-no-io: ## Run the tests on a build made with IO=0
	$(MAKE) BUILD=$(BUILD)/no-io IO=0 test

test-blas: test-blas-openblas test-blas-reference ## Run the tests on each CBLAS backend
test-blas-%: FORCE
	TEST_BACKEND=cblas $(MAKE) BUILD=$(BUILD)/blas-$* BLAS=$* test

# Emulated CPUs, from an x86-64 machine. Each has a way to run, its programs, and the kernels that it should choose.

CROSS_SUITES := tests/kernels/ tests/gemm/ tests/train/step tests/optim/rules tests/losses/basic tests/layers/basic_activations
CROSS_CPUS := Nehalem IvyBridge Haswell aarch64
COMMA := ,
cross_runner = $(if $(filter aarch64,$*),qemu-aarch64,qemu-x86_64 -cpu $*$(COMMA)check=off)
cross_build = $(BUILD)$(if $(filter aarch64,$*),/aarch64)
cross_kernels = $(if $(filter aarch64,$*),neon,$(if $(filter Haswell,$*),avx2,portable))

$(BUILD)/bits: $(BUILD)/objects/tests/cross/bits.o $(STATIC)
	$(LINK_PROGRAM)

$(BUILD)/aarch64/programs: FORCE
	PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig $(MAKE) BUILD=$(@D) IO=0 BLAS=none \
		CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar $(@D)/tests $(@D)/bits

test-cross-aarch64: $(BUILD)/aarch64/programs
$(CROSS_CPUS:%=test-cross-%): test-cross-%: $(BUILD)/tests $(BUILD)/bits FORCE
	$(cross_runner) $(cross_build)/bits $(cross_kernels) > $(BUILD)/bits-$*.txt
	$(if $(filter Haswell,$*),TEST_LOOSE_FENCES=1) $(cross_runner) $(cross_build)/tests $(CROSS_SUITES)

test-cross: $(CROSS_CPUS:%=test-cross-%) ## Test on emulated AArch64 and older x86-64, and compare NEON's bits with AVX2's
	diff $(BUILD)/bits-Haswell.txt $(BUILD)/bits-aarch64.txt
