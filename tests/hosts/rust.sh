take 'examples/rust/*.rs'
compile() {
    "${RUSTC:-rustc}" --edition 2021 -D warnings -L "$(pkg-config --variable=libdir gdnn)" "$@"
}
compile --crate-type rlib gdnn.rs
compile -O --extern gdnn=libgdnn.rlib spirals.rs
./spirals

take tests/hosts/wrapper.rs
compile --test --extern gdnn=libgdnn.rlib wrapper.rs
./wrapper -q
# E0505: a value is moved while it is borrowed.
if compile --test --cfg 'feature="dangling"' --extern gdnn=libgdnn.rlib wrapper.rs 2>message; then fail "a view outlived its data"; fi
grep -q E0505 message
