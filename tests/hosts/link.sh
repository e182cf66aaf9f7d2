link_both_ways gcc builtin
[ "$(readlink "$work/prefix/lib/libgdnn.so")" = libgdnn.so.1 ]
[ "$(readlink "$work/prefix/lib/libgdnn.so.1")" = "libgdnn.so.$(pkg-config --modversion gdnn)" ]

# The archive goes into a host's shared object, which need not show gdnn's names.
libraries=$(pkg-config --static --libs gdnn)
gcc -shared -fPIC probe.c $(pkg-config --cflags gdnn) ${libraries/-lgdnn/-l:libgdnn.a} \
    -Wl,-z,defs -Wl,-z,text -Wl,--exclude-libs,libgdnn.a -o libprobe.so
if needs_shared_gdnn libprobe.so; then fail "the shared object did not take the archive"; fi
[ "$(exported libprobe.so)" = main ]
gcc -L. -lprobe -o loader
LD_LIBRARY_PATH=. ./loader builtin
