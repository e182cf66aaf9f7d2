# Checks too slow for `make test`. The suites in tests/hard/ form a second program.

HARD_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/support/*.c tests/hard/*.c))

.PHONY: test-hard-suites

$(BUILD)/hard-tests: $(HARD_OBJECTS) $(STATIC)
	$(LINK_PROGRAM) $(shell $(PKG_CONFIG) --libs check)

test-hard-suites: all $(BUILD)/hard-tests
	$(BUILD)/hard-tests $(ONLY)
