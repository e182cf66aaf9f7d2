# Checks too slow for `make test`. The suites in tests/hard/ form a second program.

HARD_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/support/*.c tests/hard/*.c))

.PHONY: test-hard test-hard-suites test-asan test-tsan

$(BUILD)/hard-tests: $(HARD_OBJECTS) $(STATIC)
	$(LINK_TESTS)

test-hard-suites: all $(BUILD)/hard-tests $(BUILD)/locales/de_DE/LC_NUMERIC ## Run the slow suites of tests/hard/; takes ONLY
	TEST_LOCALES=$(abspath $(BUILD)/locales) TEST_LIBRARY=$(abspath $(SHARED)) $(BUILD)/hard-tests $(ONLY)

# The targets that run both programs, less any in which ONLY chooses nothing.
if_chosen = $(if $(ONLY),$(if $(strip $(foreach text,$(ONLY),$(findstring $(text),$(1:%.o=%.c)))),$(2)),$(2))
BOTH_PROGRAMS = $(or $(strip $(call if_chosen,$(HARD_OBJECTS),test-hard-suites) $(call if_chosen,$(TEST_OBJECTS),test)),test)

# Both use GCC. Clang takes many minutes to instrument the unrolled tiles, and its ThreadSanitizer is blind to
# loads and stores of more than 16 bytes.
test-asan: ## Run both test programs under AddressSanitizer and UndefinedBehaviorSanitizer; takes ONLY
	ASAN_OPTIONS=detect_leaks=1 UBSAN_OPTIONS=print_stacktrace=1 $(MAKE) BUILD=$(BUILD)/asan CC=gcc \
		CFLAGS='-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all' $(BOTH_PROGRAMS)

# Tests start threads after fork().
UNDER_TSAN = TSAN_OPTIONS='halt_on_error=1 die_after_fork=0 atexit_sleep_ms=0' \
	$(MAKE) BUILD=$(BUILD)/tsan CC=gcc BLAS=none CFLAGS='-O2 -g1 -fsanitize=thread'

test-tsan: ## Run the tests under ThreadSanitizer; takes ONLY
	+$(UNDER_TSAN) test

# On every CPU, unless told a number, and the longest first.
test-hard: ## Run the slow suites, the sanitizers, the fuzzers and coverage
	$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) --output-sync=target test-asan test-tsan coverage test-fuzz test-hard-suites
