take 'examples/cpp/*pp'
for compiler in g++ clang++; do
    $compiler -std=c++17 -pedantic -Wall -Wextra -Werror -fsanitize=address fashion.cpp \
        $(pkg-config --cflags --libs gdnn) -o fashion
done
./fashion "$DATA" | expect_accuracy
if ./fashion nowhere 2>message; then fail "a missing file raised no exception"; fi
grep -q nowhere/train-images message
[ "$(wc -l <message)" = 1 ] || fail "unwinding did not free every handle: $(cat message)"
