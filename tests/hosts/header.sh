# The header stands alone, may be included twice, and raises no warning.
printf '#include <gdnn.h>\n#include <gdnn.h>\nint main(void) { return !gdnn_version(); }\n' >host
strict='-pedantic -Wall -Wextra -Wconversion -Wshadow -Wundef -Wpadded -Werror'
for compiler in gcc clang; do
    for language in 'c -std=c99 -Wstrict-prototypes' 'c -std=c11' 'c++ -std=c++17'; do
        $compiler -x $language $strict host $(pkg-config --cflags --libs gdnn) -o program
        ./program
    done
done
