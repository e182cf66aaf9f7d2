# A packager's build, with the reference BLAS: flags of their own, DESTDIR, and an uninstall that leaves no file.
unpack
build CFLAGS=-O0 LDFLAGS="-Wl,-rpath,'\$\$ORIGIN/marker'" BLAS=reference
touch built
folders=(prefix="$PWD/prefix" DESTDIR="$PWD/the stage")
(umask 077 && build install-strip "${folders[@]}")
[ ! -e prefix ] || fail "make install wrote outside DESTDIR"
[ -z "$(find source -type f -newer built)" ] || fail "make install changed the build"
[ -z "$(find 'the stage' ! -perm -444)" ] || fail "make install left files that others cannot read"
if grep -rl 'the stage' 'the stage'; then fail "these files name DESTDIR"; fi

cp -a "the stage$PWD/prefix" prefix
use_prefix "$PWD/prefix"
[[ $(readelf -d prefix/lib/libgdnn.so) == *'$ORIGIN/marker'* ]] || fail "LDFLAGS did not reach the linker"
expect_same_exports prefix
link_both_ways gcc cblas

build uninstall "${folders[@]}"
[ -z "$(find 'the stage' ! -type d)" ] || fail "make uninstall left files"
