# Time is the compiler's own, halved for two cores, so that neither load nor more cores change the verdict.
strip -o stripped.so "$work/prefix/lib/libgdnn.so"
bytes=$(wc -c <stripped.so)
seconds=$(tr , . <"$work/build-seconds" | awk '{ printf "%.0f", ($1 + $2) / 2 }')
echo "stripped libgdnn.so: $bytes bytes; clean build on two cores: $seconds s"
((bytes < 1500000)) || fail "the library has reached 1.5 MB"
((seconds < 60)) || fail "a clean build has reached a minute"

linux_only=$(cd "$checkout" && grep -rlE '_GNU_SOURCE|_DEFAULT_SOURCE|__linux__|<linux/|syscall\(|"/(proc|sys)/' src)
[ "$linux_only" = src/core/system.c ] || fail "Linux-only calls belong in src/core/system.c, but are in:" $linux_only
