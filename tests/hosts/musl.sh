# Debian has no jansson or zlib for musl.
unpack
build install CC=musl-gcc CFLAGS='-O0 -Werror=implicit-function-declaration' LDFLAGS=-Wl,-z,defs IO=0 PREFIX="$PWD/prefix"
use_prefix "$PWD/prefix"
expect_same_exports prefix
link_both_ways musl-gcc builtin
