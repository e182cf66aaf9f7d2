$(BUILD)/objects/tests/bench/%.o: tests/bench/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

BENCH_PARTS := bench timing workloads convolutional recurrent transformer
$(BUILD)/bench: $(BENCH_PARTS:%=$(BUILD)/objects/tests/bench/%.o) $(STATIC)
	$(LINK_PROGRAM)

PEERS := tests/bench/peers
WORKLOADS ?= control online tabular $(if $(MNIST_DIR),digits) mnist wide lenet convnet lstm transformer
MODE ?= fused

.PHONY: bench bench-steps bench-gemm

bench: ## Time gdnn beside PyTorch, JAX, oneDNN and OpenBLAS, which this fetches with micromamba
	$(MAKE) bench-steps
	$(MAKE) bench-gemm

bench-steps: $(BUILD)/bench
	$(PEERS)/compare --bench $< --mode $(MODE) $(WORKLOADS)

$(BUILD)/bench-gemm: $(addprefix $(BUILD)/objects/tests/bench/,gemm.o timing.o) $(STATIC)
	blas=$$($(PEERS)/setup blas)/blas/lib && \
		$(LINK_PROGRAM) $$blas/libdnnl.so $$blas/libopenblas.so -Wl,-rpath,$$blas

# A machine may pin OpenBLAS to an older kernel; a peer runs at its best.
GEMM_PEERS = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OMP_NUM_THREADS=$(1) OPENBLAS_NUM_THREADS=$(1)
bench-gemm: $(BUILD)/bench-gemm
	$(call GEMM_PEERS,1) $< 1
	$(call GEMM_PEERS,$$(nproc)) $< $$(nproc)
	$(if $(filter avx2,$(ISAS)),$(call GEMM_PEERS,1) OPENBLAS_CORETYPE=Haswell ONEDNN_MAX_CPU_ISA=AVX2 $< 1 avx2)

include $(filter-out tests/bench/bench.mk,$(wildcard tests/bench/*.mk))
