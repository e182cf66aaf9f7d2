.PHONY: bench-files

$(BUILD)/bench-files: $(BUILD)/objects/tests/bench/files.o $(STATIC)
	$(LINK_PROGRAM)

bench-files: $(BUILD)/bench-files ## Time saving and loading a 1 GB model, and one of 10,000 tensors
	$< $(BUILD)/bench-files.safetensors
