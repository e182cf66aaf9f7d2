#include "io/gzip.h"
#include "io/support.h"

#include <stdio.h>

/* A literal's bytes and their number, as two arguments. */
#define BYTES(literal) literal, sizeof(literal) - 1

static char file[256];

/* Fills in `file`, and gives its size. */
static int64_t make_file(const char *bytes, size_t size, bool gzipped) {
    if (gzipped) return (int64_t)gzip(bytes, size, file);
    memcpy(file, bytes, size);
    return (int64_t)size;
}

static const struct {
    const char *bytes;
    size_t size;
    int32_t dtype;
    const void *values;
    size_t value_bytes;
} files[] = {
#define TWO_BY_ONE(type) "\0\0" type "\2\0\0\0\2\0\0\0\1"
    {BYTES(TWO_BY_ONE("\x08") "\x01\xFF"), GDNN_U8, (uint8_t[]){1, 255}, 2},
    {BYTES(TWO_BY_ONE("\x09") "\x01\xFF"), GDNN_I32, (int32_t[]){1, -1}, 8},
    {BYTES(TWO_BY_ONE("\x0B") "\x01\x02\xFF\xFE"), GDNN_I32, (int32_t[]){258, -2}, 8},
    {BYTES(TWO_BY_ONE("\x0C") "\x01\0\0\x02\xFF\xFF\xFF\xFD"), GDNN_I32, (int32_t[]){0x1000002, -3}, 8},
    {BYTES(TWO_BY_ONE("\x0D") "\x3F\xC0\0\0\xC0\0\0\0"), GDNN_F32, (float[]){1.5F, -2}, 8},
    {BYTES(TWO_BY_ONE("\x0E") "\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0"), GDNN_F64, (double[]){1.5, -2}, 16},
};

TEST_EACH(each_type_is_read_plain_or_gzipped_and_refused_when_cut, 2 * COUNT(files)) {
    const int64_t size = make_file(files[_i / 2].bytes, files[_i / 2].size, _i % 2);
    gdnn_tensor *tensor = KEEP(gdnn_load_idx_bytes(ctx, file, size));
    expect_shape(tensor, SHAPE(2, 1));
    ck_assert_int_eq(gdnn_tensor_dtype(tensor), files[_i / 2].dtype);
    ck_assert_mem_eq(gdnn_tensor_data(tensor), files[_i / 2].values, files[_i / 2].value_bytes);
    for (int64_t cut = 0; cut < size; cut++)
        REFUSED(gdnn_load_idx_bytes(ctx, file, cut), GDNN_BAD_FORMAT, "truncated");
}

static const struct {
    const char *bytes;
    size_t size;
    const char *message;
} bad_files[] = {
    {BYTES("<html></html>"), "is not an IDX file"},
    {BYTES("\0\0\x0A\1\0\0\0\0"), "is not an IDX file"},
    {BYTES("\0\1\x08\0x"), "starts with 00010800"},
    {BYTES("\0\0\x08\x09"), "rank 9"},
    {BYTES("\0\0\x08\1\0\0\0\1xy"), "more data"},
    {BYTES("\0\0\x08\1\x7F\0\0\0xy"), "truncated"},
    {BYTES("\0\0\x08\2\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "too large"},
};

TEST_EACH(a_wrong_file_is_refused_with_its_fault, 2 * COUNT(bad_files)) {
    const int64_t size = make_file(bad_files[_i / 2].bytes, bad_files[_i / 2].size, _i % 2);
    REFUSED(gdnn_load_idx_bytes(ctx, file, size), GDNN_BAD_FORMAT, bad_files[_i / 2].message);
}

TEST(a_file_of_another_kind_is_named) {
    REFUSED(gdnn_load_idx_bytes(ctx, BYTES("version https://")), GDNN_BAD_FORMAT, "git lfs pull");
    REFUSED(gdnn_load_idx_bytes(ctx, BYTES("\x1F\x9D\x90x")), GDNN_BAD_FORMAT, "is not an IDX file");
}

TEST(a_wrong_gzip_checksum_is_noticed) {
    const int64_t size = make_file(files[0].bytes, files[0].size, true);
    file[size - 8] ^= 1;
    REFUSED(gdnn_load_idx_bytes(ctx, file, size), GDNN_BAD_FORMAT, "damaged");
}

/* Random bytes do not shrink, so each half takes several reads. */
TEST(gzip_files_that_were_joined_are_read_as_one) {
    enum { HEADER = 8, HALF = 1 << 16 };
    static char plain[HEADER + 2 * HALF] = "\0\0\x08\1\0\2\0\0", packed[GZIP_ROOM(sizeof plain)];
    for (size_t i = HEADER; i < sizeof plain; i++)
        plain[i] = (char)random_below(256);
    size_t size = gzip(plain, HALF, packed);
    size += gzip(plain + HALF, sizeof plain - HALF, packed + size);
    const char *path = scratch_path();
    REFUSED(gdnn_load_idx(ctx, path), GDNN_IO_ERROR, "file: cannot be opened");
    FILE *stream = fopen(path, "wb");
    ck_assert(stream && fwrite(packed, 1, size, stream) == size && !fclose(stream));
    const gdnn_tensor *tensor = KEEP(gdnn_load_idx(ctx, path));
    expect_shape(tensor, SHAPE(2 * HALF));
    ck_assert(!memcmp(gdnn_tensor_data(tensor), plain + HEADER, sizeof plain - HEADER));
}
