.PHONY: test-huge

$(BUILD)/huge-tests: $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/support/*.c tests/huge/*.c)) $(STATIC)
	$(LINK_TESTS)

test-huge: $(BUILD)/huge-tests ## Test tensors of over 2^31 elements, in 18 GiB of memory
	CK_TIMEOUT_MULTIPLIER=10 $<
