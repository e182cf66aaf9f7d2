.PHONY: bench-attention test-language-model

SIZES ?= $(addprefix transformer:,128:4:64:16 64:4:16:64 512:8:256:2 128:4:512:2 128:4:64:1 512:8:8:1) \
	$(addprefix attention:,128:4:5120:1 64:1:1024:1)

# With these thresholds PyTorch reuses its memory, and spends no time on page faults.
TIME_ATTENTION = $(call GEMM_PEERS,$$(nproc)) MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000 \
	$(TORCH_PYTHON) $(PEERS)/time_attention.py $$(nproc)

bench-attention: $(BUILD)/bench ## Time transformers of SIZES beside PyTorch, training and predicting
	$< $$(nproc) fused $(SIZES)
	$(TIME_ATTENTION) train $(SIZES)
	$< $$(nproc) predict $(SIZES)
	$(TIME_ATTENTION) predict $(SIZES)

test-pytorch: test-language-model

test-language-model: $(BUILD)/examples/language_model
	$(TORCH_PYTHON) tests/parity/language_model.py $< include/gdnn.h
