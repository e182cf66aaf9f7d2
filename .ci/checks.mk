# Installing packages, and the style checks. No other target installs anything.

.PHONY: setup setup-all format lint lint-format lint-folders lint-warnings lint-tidy lint-python

setup: ## Install the Debian packages that building, testing and `make mnist` need
	@.ci/setup basic

setup-all: ## Also install those of the other checks
	@.ci/setup all

C_FILES = $(shell find include src examples tests -name '*.[ch]' -o -name '*.[ch]pp')
PYTHON_FILES = $(shell find examples tests docs -name '*.py')
PYTHON_TOOLS ?= $(HOME)/.cache/gdnn-lint/bin

format: ## Reformat the code
	clang-format -i $(C_FILES)
	$(if $(PYTHON_FILES),$(PYTHON_TOOLS)/ruff format --config .ci/ruff.toml $(PYTHON_FILES))

lint: lint-format lint-folders lint-warnings lint-tidy lint-python ## Check format and warnings, as CI does

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

# A folder includes only from itself and those before it. One that is not listed counts as the first.
FOLDER_ORDER := simd kernels core gemm net layers losses optim train io
lint-folders:
	grep -rn '^# *include "' src | awk -F'[/"]' -v order=' $(FOLDER_ORDER) ' \
		'{ from = index(order, " " $$4 " ") } !from || from > index(order, " " $$2 " ") { print "out of order: " $$0; bad = 1 } END { exit bad }'

lint-warnings:
	for compiler in gcc clang; do \
		$(MAKE) -s BUILD=$(BUILD)/lint-$$compiler CC=$$compiler CFLAGS='-O2 -Werror' BLAS=openblas \
			all examples $(BUILD)/lint-$$compiler/bench || exit; \
	done
	$(MAKE) -s BUILD=$(BUILD)/lint-no-io CFLAGS='-O0 -Werror' IO=0 all

# A file is checked again only when it or a header changes. Kernels are checked with the widest vectors.
TIDY_ISA = $(if $(filter %/pairs.c,$<),bf16,$(lastword $(ISAS)))
TIDY_FLAGS = -Iinclude -Itests $(SOURCE_FLAGS) $(STRICT_FLAGS) -DGDNN_WITH_CBLAS $(TIDY_EXTRA_FLAGS) \
	$(if $(filter src/kernels/%,$<),-DGDNN_ISA_$(TIDY_ISA) $(ISA_FLAGS_$(TIDY_ISA)))
lint-tidy: $(patsubst %,$(BUILD)/tidy/%.done,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%.done: % .clang-tidy $(filter %.h,$(C_FILES))
	clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@

TYPED_PYTHON_FILES = $(filter-out tests/%,$(PYTHON_FILES))
lint-python:
	$(if $(PYTHON_FILES),$(PYTHON_TOOLS)/ruff check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(PYTHON_TOOLS)/ruff format --check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(TYPED_PYTHON_FILES),$(PYTHON_TOOLS)/mypy --strict $(TYPED_PYTHON_FILES))
