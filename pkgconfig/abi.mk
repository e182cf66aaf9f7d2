# The ABI, as libabigail reads it from a build with full debugging information.

ABI_BASELINE := pkgconfig/libgdnn.abi
ABI_BUILD := $(BUILD)/abi

.PHONY: abi-check abi-baseline

# Enums cross as int32_t, so no signature names them. A variable of each brings its values into the record.
$(ABI_BUILD)/enums.c: include/gdnn.h
	@mkdir -p $(@D)
	{ echo '#include <gdnn.h>'; sed -n 's/^enum \(gdnn_[a-z_]*\) {.*/enum \1 \1_values;/p' $<; } > $@

$(ABI_BUILD)/libgdnn.abi: $(ABI_BUILD)/enums.c FORCE
	$(MAKE) BUILD=$(ABI_BUILD) LIB=$(ABI_BUILD)/lib CC=gcc CFLAGS='-O0 -g' IO=1 BLAS=none LDLIBS='-Iinclude $<' all
	abidw --headers-dir include --drop-private-types --drop-undefined-syms --exported-interfaces-only \
		--no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture --no-elf-needed \
		--no-parameter-names --short-locs --type-id-style hash --out-file $@ $(ABI_BUILD)/lib/libgdnn.so

abi-check: $(ABI_BUILD)/libgdnn.abi ## Fail if the ABI has changed, other than by additions
	abidiff --no-added-syms $(ABI_BASELINE) $<

abi-baseline: $(ABI_BUILD)/libgdnn.abi ## Record the present ABI as the one to keep
	cp $< $(ABI_BASELINE)
