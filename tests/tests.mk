# One program holds the suites. Each file in a folder that mirrors src/ is a suite, named by its path.

TEST_FOLDERS := support kernels core gemm net layers losses optim train examples $(if $(filter 1,$(IO)),io parity,no_io)
TEST_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard $(TEST_FOLDERS:%=tests/%/*.c)))

.PHONY: test

$(BUILD)/objects/tests/%.o: tests/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -Wno-conversion -Wno-shadow -Itests $(SOURCE_FLAGS) $(shell $(PKG_CONFIG) --cflags check) -c $< -o $@

$(BUILD)/tests: $(TEST_OBJECTS) $(STATIC)
	$(LINK_PROGRAM) $(shell $(PKG_CONFIG) --libs check)

test: all $(BUILD)/tests ## Run the tests, or with ONLY=text the suites whose path holds it
	$(RUNNER) $(BUILD)/tests $(ONLY)
