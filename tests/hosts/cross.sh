# A cross compiler, installing into a system root.
unpack
build install-strip CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CFLAGS=-O0 IO=0 PREFIX=/opt/gdnn DESTDIR="$PWD/root"
use_prefix "$PWD/root/opt/gdnn"
export PKG_CONFIG_SYSROOT_DIR=$PWD/root
link_both_ways aarch64-linux-gnu-gcc builtin qemu-aarch64
