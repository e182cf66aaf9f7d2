# libFuzzer on each reader of files, under ASan and UBSan. Corpora and findings stay in $(BUILD)/fuzz/.

FUZZERS ?= safetensors architecture npy idx
DURATION ?= 600
FUZZ_CC ?= clang

.PHONY: fuzz test-fuzz

IN_FUZZ_BUILD = $(MAKE) BUILD=$(BUILD)/fuzz FUZZING=1 CC=$(FUZZ_CC) IO=1 BLAS=none \
	CFLAGS='-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'

fuzz: ## Fuzz each of FUZZERS for DURATION seconds, adding to its corpus
	+$(IN_FUZZ_BUILD) $(FUZZERS:%=fuzz-%)

test-fuzz: ## Fuzz each reader briefly, from the same seeds each time
	+$(IN_FUZZ_BUILD) $(FUZZERS:%=test-fuzz-%)

ifdef FUZZING

# From 10 to 15 seconds each.
FUZZ_RUNS_safetensors := 15000
FUZZ_RUNS_architecture := 50000
FUZZ_RUNS_npy := 300000
FUZZ_RUNS_idx := 200000

FUZZ_OBJECTS := $(BUILD)/objects/tests/fuzz
FUZZ_LIMITS := -rss_limit_mb=1024 -malloc_limit_mb=64 -timeout=60 -max_len=16384

# Clang takes minutes to sanitize each unrolled kernel, and their branches are no guide. The fuzzers run only
# the portable ones.
$(BUILD)/objects/src/kernels/%.o: STRICT_FLAGS += -O0 -fno-sanitize=all $(if $(filter %.portable.o,$@),-fsanitize=address)

$(BUILD)/%-fuzzer: $(FUZZ_OBJECTS)/%.o $(FUZZ_OBJECTS)/fuzz.o $(STATIC)
	$(LINK_PROGRAM) -fsanitize=fuzzer

$(BUILD)/safetensors-fuzzer $(BUILD)/architecture-fuzzer: $(FUZZ_OBJECTS)/mutate.o
$(BUILD)/safetensors-fuzzer: $(BUILD)/objects/tests/io/full_run.o

$(BUILD)/make-seeds: $(FUZZ_OBJECTS)/seeds.o $(addprefix $(BUILD)/objects/tests/io/,full_run.o every_layer.o) $(STATIC)
	$(LINK_PROGRAM)

$(BUILD)/seeds: $(BUILD)/make-seeds
	rm -rf $@ && mkdir -p $@/safetensors $@/architecture $@/npy $@/idx
	cd $@ && $(abspath $<)

FUZZ = $(BUILD)/$*-fuzzer $(FUZZ_LIMITS) -artifact_prefix=$(BUILD)/$*- -verbosity=0 -print_funcs=0 -print_final_stats=1 \
	-dict=tests/fuzz/$(if $(filter npy idx,$*),$*,json).dict

fuzz-%: $(BUILD)/%-fuzzer $(BUILD)/seeds FORCE
	mkdir -p $(BUILD)/corpus/$*
	$(FUZZ) -max_total_time=$(DURATION) $(BUILD)/corpus/$* $(BUILD)/seeds/$*

test-fuzz-%: $(BUILD)/%-fuzzer $(BUILD)/seeds FORCE
	rm -rf $(BUILD)/brief/$* && mkdir -p $(BUILD)/brief/$*
	$(FUZZ) -seed=1 -runs=$(FUZZ_RUNS_$*) $(BUILD)/brief/$* $(BUILD)/seeds/$*

endif
