#include "support/tensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

/* A literal's bytes and their number, as two arguments. */
#define BYTES(literal) literal, sizeof(literal) - 1

static char path[64];

static void write_file(const char *bytes, size_t size, bool gzipped) {
    strcpy(path, "/tmp/gdnn-idx-XXXXXX");
    gzFile file = gzdopen(mkstemp(path), gzipped ? "wb" : "wbT");
    ck_assert(file && gzfwrite(bytes, 1, size, file) == size && gzclose(file) == Z_OK);
}

static gdnn_tensor *read_and_remove(void) {
    gdnn_tensor *tensor = gdnn_load_idx(ctx, path);
    unlink(path);
    return tensor;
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

TEST_EACH(each_type_is_read_plain_or_gzipped, 2 * COUNT(files)) {
    write_file(files[_i / 2].bytes, files[_i / 2].size, _i % 2);
    gdnn_tensor *tensor = KEEP(read_and_remove());
    expect_shape(tensor, SHAPE(2, 1));
    ck_assert_int_eq(gdnn_tensor_dtype(tensor), files[_i / 2].dtype);
    ck_assert_mem_eq(gdnn_tensor_data(tensor), files[_i / 2].values, files[_i / 2].value_bytes);
}

TEST_EACH(a_file_cut_anywhere_is_refused, 2) {
    for (off_t length = 0;; length++) {
        write_file(files[4].bytes, files[4].size, _i);
        FILE *file = fopen(path, "rb");
        ck_assert(file && !fseek(file, 0, SEEK_END));
        const bool whole = ftell(file) == length;
        ck_assert(!fclose(file) && !truncate(path, length));
        if (whole) break;
        REFUSED(read_and_remove(), GDNN_BAD_FORMAT, "truncated");
    }
    KEEP(read_and_remove());
}

static const struct {
    const char *bytes;
    size_t size;
    const char *message;
} bad_files[] = {
    {BYTES("<html></html>"), "is not an IDX file"},
    {BYTES("\0\0\x0A\1\0\0\0\0"), "is not an IDX file"},
    {BYTES("\0\0\x08\x09"), "rank 9"},
    {BYTES("\0\0\x08\1\0\0\0\1xy"), "more data"},
    {BYTES("\0\0\x08\1\x7F\0\0\0xy"), "truncated"},
    {BYTES("\0\0\x08\2\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "too large"},
};

TEST_EACH(a_wrong_file_is_named_with_its_fault, 2 * COUNT(bad_files)) {
    write_file(bad_files[_i / 2].bytes, bad_files[_i / 2].size, _i % 2);
    REFUSED(read_and_remove(), GDNN_BAD_FORMAT, bad_files[_i / 2].message);
    ck_assert(strstr(gdnn_error_message(ctx), path));
}

TEST(a_wrong_gzip_checksum_is_noticed) {
    write_file(files[0].bytes, files[0].size, true);
    FILE *file = fopen(path, "r+b");
    ck_assert(file && !fseek(file, -8, SEEK_END) && fputs("flaw", file) >= 0 && !fclose(file));
    REFUSED(read_and_remove(), GDNN_BAD_FORMAT, "damaged");
}

TEST(what_cannot_be_read_or_held_is_an_error) {
    REFUSED(gdnn_load_idx(ctx, NULL), GDNN_INVALID_ARGUMENT, "path is NULL");
    REFUSED(gdnn_load_idx(ctx, "."), GDNN_IO_ERROR, "cannot be read");
    for (int turn = 0; turn < 2; turn++) {
        write_file(files[0].bytes, files[0].size, false);
        allocator.fail_at = allocator.calls + turn;
        REFUSED(read_and_remove(), GDNN_OUT_OF_MEMORY, "out of memory");
    }
    REFUSED(gdnn_load_idx(ctx, path), GDNN_IO_ERROR, "cannot be opened");
}
