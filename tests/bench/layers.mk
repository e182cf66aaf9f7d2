$(BUILD)/bench-layers: $(addprefix $(BUILD)/objects/tests/bench/,layers.o timing.o) $(STATIC)
	$(LINK_PROGRAM)

THREADS ?= 1
TORCH ?= torch-openblas

.PHONY: bench-layers

# The thresholds keep PyTorch's freed tensors mapped, so that its steps meet no page faults.
bench-layers: $(BUILD)/bench-layers ## Time each layer beside PyTorch; takes THREADS and LAYERS
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000 \
		$$($(PEERS)/setup $(TORCH))/$(TORCH)/bin/python -B $(PEERS)/time_layers.py $< $(THREADS) $(LAYERS)
