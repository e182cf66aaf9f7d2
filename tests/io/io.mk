# What `make test` needs, and checks, for files.

# A program that touches no file links without jansson and zlib, whatever else of the library it uses.
$(BUILD)/without-files: $(BUILD)/objects/tests/cross/bits.o $(STATIC)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(filter-out $(BUILD)/objects/src/io/%,$(OBJECTS)) $(STATIC) \
		$(filter-out -ljansson -lz,$(DEPENDENCY_LIBS)) $(LDLIBS)

# A locale with a decimal comma, built without root. Its test is skipped if this fails and none is installed.
$(BUILD)/locales/de_DE/LC_NUMERIC:
	@mkdir -p $(BUILD)/locales
	@localedef -i de_DE -f ISO-8859-1 $(abspath $(@D)) >/dev/null 2>&1 || true

ifeq ($(IO),1)
test: $(BUILD)/without-files $(BUILD)/locales/de_DE/LC_NUMERIC
test: export TEST_LOCALES = $(abspath $(BUILD)/locales)
endif

# tests/hard/fault*.c use the models here, and fail these calls in turn.
$(BUILD)/hard-tests: $(addprefix $(BUILD)/objects/tests/io/,every_layer.o full_run.o support.o)
$(BUILD)/hard-tests: LDLIBS += $(foreach name,pthread_create open fstat pread write fsync close rename,-Xlinker --wrap=$(name))
