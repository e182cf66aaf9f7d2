.PHONY: test-fine-tune

test-pytorch: test-fine-tune

test-fine-tune: $(BUILD)/examples/fine_tune ## Fine-tune a ResNet-18 from PyTorch, and load the result back into it
	$(TORCH_PYTHON) tests/parity/fine_tune.py $<
