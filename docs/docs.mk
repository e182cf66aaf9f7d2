# The API reference, and the test of the manual.

DOCS_PREFIX = $(abspath $(BUILD))/docs-prefix

.PHONY: docs test-docs

docs: ## Render the header's comments with Doxygen, into build/docs/index.html
	@mkdir -p $(BUILD)
	GDNN_VERSION=$(VERSION) GDNN_DOCS=$(BUILD)/docs doxygen docs/Doxyfile
	@# Doxygen before 1.9.6 says nothing of an enumerator with no comment.
	@awk '/^ +GDNN_[A-Z0-9_]+ =/ && !/\/\*\*</ && !described { print FILENAME ":" NR ": no comment:" $$0; bad = 1 } \
		{ described = /\*\/$$/ && !/\/\*\*</ } END { exit bad }' include/gdnn.h

test-docs: all ## Run the code in the manual and check its links, or with ONLY=text in the pages so named
	$(MAKE) -s install DESTDIR= PREFIX='$(DOCS_PREFIX)' LIBDIR='$(DOCS_PREFIX)/lib' INCLUDEDIR='$(DOCS_PREFIX)/include'
	PKG_CONFIG_PATH='$(DOCS_PREFIX)/lib/pkgconfig' LD_LIBRARY_PATH='$(DOCS_PREFIX)/lib' CC='$(CC)' \
		TORCH_PYTHON=$(TORCH_PYTHON) HOST_PYTHON='$(HOST_PYTHON)' $(HOST_PYTHON) -B tests/docs/check.py $(ONLY)
