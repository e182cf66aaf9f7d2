# The default build, from the tarball. The other tests use what this installs.
unpack
TIMEFORMAT='%U %S'
{ time build 2>&3; } 3>&2 2>"$work/build-seconds"
build install PREFIX="$work/prefix"
run_mnist gcc
