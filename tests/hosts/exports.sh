# The shared library exports the header's functions and nothing else; the archive's other names are prefixed.
gcc -E -P "$work/prefix/include/gdnn.h" | grep -oE '\bgdnn_[a-z0-9_]+\(' | tr -d '(' | sort -u >declared
exported "$work/prefix/lib/libgdnn.so" >exported
nm -g --defined-only --format=just-symbols "$work/prefix/lib/libgdnn.a" >archived
if grep -vE '^gdnn_|\.o:$|^$' archived; then fail "libgdnn.a has these names without the prefix"; fi
diff declared exported || fail "the header (<) and libgdnn.so (>) differ"
