# The installed tree serves from wherever it is moved to.
cp -a "$work/prefix" moved
link_with_cmake "$PWD/moved" builtin
[[ $(readelf -d cmake/shared) == *"$PWD/moved/lib"* ]]
