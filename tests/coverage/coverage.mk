# Coverage of src/ by both test programs, from Clang's counters on the source as written.

COVERAGE := $(BUILD)/coverage

.PHONY: coverage

# Each test's process adds its counts to one of the files that %2m names.
coverage: ## Measure the lines and branches of src/ that the tests reach; takes ONLY
	rm -f $(COVERAGE)/*.profraw $(COVERAGE)/missed.txt
	LLVM_PROFILE_FILE=$(abspath $(COVERAGE))/%2m.profraw $(MAKE) BUILD=$(COVERAGE) COUNTERS=1 CC=clang CFLAGS=-O1 \
		LDFLAGS=-fprofile-instr-generate $(BOTH_PROGRAMS)
	llvm-profdata merge -sparse -o $(COVERAGE)/counts $(COVERAGE)/*.profraw
	python3 tests/coverage/report.py $(COVERAGE) $(if $(ONLY),0 0,95 90)

# Counters are named after the object, or a kernel's copies for each instruction set would be taken for one.
# Atomic counters would slow the kernels too much, though threads that race there may make a branch look taken.
ifdef COUNTERS
$(BUILD)/objects/src/%.o: COMPILE_LIBRARY += -fprofile-instr-generate -fcoverage-mapping -Xclang -main-file-name -Xclang $@ \
	$(if $(filter src/kernels/%,$<),-O2,-fprofile-update=atomic)
endif
