# PyTorch's side of the parity tests. `make test` checks the committed references and needs none of this.

TORCH_PYTHON = "$$(tests/bench/peers/setup torch-openblas)/torch-openblas/bin/python"

.PHONY: test-pytorch test-fine-tune parity-references

# The last bits of PyTorch's results vary with the CPU, so fresh references stay in the build folder.
test-pytorch: all $(BUILD)/tests ## Check against live PyTorch and safetensors, which this fetches with micromamba
	$(TORCH_PYTHON) tests/parity/generate.py $(BUILD)/parity
	PARITY_REFERENCES=$(BUILD)/parity $(BUILD)/tests parity/
	$(TORCH_PYTHON) tests/parity/round_trip.py $(SHARED)

parity-references: ## Rewrite the committed PyTorch references, or with AREA=name those of one area
	$(TORCH_PYTHON) tests/parity/generate.py tests/parity/reference $(AREA)

test-pytorch: test-fine-tune

test-fine-tune: $(BUILD)/examples/fine_tune ## Fine-tune a ResNet-18 from PyTorch, and load the result back into it
	$(TORCH_PYTHON) tests/parity/fine_tune.py $<
