DATA ?= /usr/share/datasets/fashion-mnist
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))

.PHONY: examples mnist

# Examples see the public header only.
$(BUILD)/objects/examples/%.o: examples/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/examples/%: $(BUILD)/objects/examples/%.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK_PROGRAM)

examples: $(EXAMPLES) ## Build the examples into build/examples/

mnist: $(BUILD)/examples/mnist ## Train on Fashion-MNIST, or on the MNIST-format files in DATA
	@$< --data '$(DATA)' $(ARGS)

include $(wildcard examples/*/rules.mk)
