# From a git URL, with clang and OpenBLAS. Sources that are not a repository are first made into one.
origin=$checkout
if [ ! -e "$checkout/.git" ]; then
    unpack && mv source origin && origin=$PWD/origin
    git -C origin init -q && git -C origin add .
    git -C origin -c user.name=test -c user.email=test@localhost commit -q -m 'Import the tarball'
fi
git -c advice.detachedHead=false clone -q --depth 1 "file://$origin" source
build CC=clang CFLAGS=-O1 BLAS=openblas
build install PREFIX="$PWD/prefix"
use_prefix "$PWD/prefix"
[ "$(pkg-config --variable=blas gdnn)" = openblas ] || fail "make install forgot the options of the build"
run_mnist clang
link_both_ways clang cblas
link_with_cmake "$PWD/prefix" cblas
