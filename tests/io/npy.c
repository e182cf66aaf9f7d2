/* tests/parity/round_trip.py also passes every type, order and version through NumPy itself. */
#include "io/support.h"

#include <stdio.h>

#define DICT(descr, fortran, shape) "{'descr': " descr ", 'fortran_order': " fortran ", 'shape': " shape ", }"

static char file[256];

/* Fills in `file`, padded to 16 bytes as old NumPy did, and gives its size. */
static int64_t make_file(int version, const char *dict, const void *data, size_t bytes) {
    const int start = version == 1 ? 10 : 12, end = (start + (int)strlen(dict) + 16) / 16 * 16;
    memset(file, 0, sizeof file);
    snprintf(file, sizeof file, "\x93NUMPY%c", version);
    file[8] = (char)(end - start);
    snprintf(file + start, sizeof file - start, "%-*s\n", end - start - 1, dict);
    memcpy(file + end, data, bytes);
    return end + (int64_t)bytes;
}

static const struct {
    const char *dict;
    const void *data;
    size_t bytes;
    int32_t dtype, rank;
    const void *values;
    size_t value_bytes;
} arrays[] = {
    {DICT("'<f8'", "False", "()"), (const double[]){0.1}, 8, GDNN_F64, 0, (const double[]){0.1}, 8},
    {DICT("'>f4'", "False", "(1,)"), "\xC0\x20\0\0", 4, GDNN_F32, 1, (const float[]){-2.5F}, 4},
    {DICT("'<f2'", "False", "(2,)"), "\0\x3C\0\xC1", 4, GDNN_F32, 1, (const float[]){1, -2.5F}, 8},
    {DICT("'>i8'", "False", "(1,)"), "\0\0\0\1\0\0\0\2", 8, GDNN_I64, 1, (const int64_t[]){0x100000002}, 8},
    {DICT("'|b1'", "False", "(3,)"), "\1\0\2", 3, GDNN_U8, 1, "\1\0\1", 3},
    {DICT("'>i2'", "True", "(2L, 2L)"), "\0\1\0\2\0\3\xFF\xFF", 8, GDNN_I32, 2,
     (const int32_t[]){1, 3, 2, -1}, 16},
    {DICT("'|u1'", "True", "(2, 3, 2)"), "agciekbhdjfl", 12, GDNN_U8, 3, "abcdefghijkl", 12},
    {DICT("'<i4'", "True", "(0, 3)"), "", 0, GDNN_I32, 2, "", 0},
};

TEST_EACH(an_array_is_read_in_each_version_and_refused_when_cut, 3 * COUNT(arrays)) {
    const __typeof__(*arrays) *array = &arrays[_i / 3];
    const int64_t size = make_file(1 + _i % 3, array->dict, array->data, array->bytes);
    const gdnn_tensor *tensor = KEEP(gdnn_load_npy_bytes(ctx, file, size));
    ck_assert_int_eq(gdnn_tensor_dtype(tensor), array->dtype);
    ck_assert_int_eq(gdnn_tensor_rank(tensor), array->rank);
    ck_assert(!array->bytes || !memcmp(gdnn_tensor_data(tensor), array->values, array->value_bytes));
    for (int64_t cut = 0; cut < size; cut++)
        REFUSED(gdnn_load_npy_bytes(ctx, file, cut), GDNN_BAD_FORMAT, "truncated");
}

/* Each is followed by 8 bytes of 0xFF. */
static const struct {
    const char *dict, *words;
} refusals[] = {
    {DICT("'|O'", "False", "(1,)"), "object array"},
    {DICT("[('a', '<f8')]", "False", "(1,)"), "structured array"},
    {DICT("'<c8'", "False", "(1,)"), "has dtype <c8"},
    {DICT("'<u8'", "False", "(1,)"), "too large for I64"},
    {DICT("'<B2'", "False", "(4,)"), "has dtype <B2"},
    {DICT("'<f4x'", "False", "(2,)"), "has dtype <f4x"},
    {DICT("'f4'", "False", "(2,)"), "no valid descr"},
    {DICT("None", "False", "(2,)"), "no valid descr"},
    {"{}", "no valid descr"},
    {DICT("'<f4'", "False", "2"), "no valid shape"},
    {DICT("'<f4'", "False", "(-2,)"), "negative size"},
    {DICT("'<f4'", "None", "(2,)"), "fortran_order"},
    {DICT("'<f4'", "False", "(2"), "no valid shape"},
    {DICT("'<f4'", "False", "(1,)"), "more data than its shape"},
    {DICT("'<f4'", "False", "(9000000000,)"), "truncated"},
    {DICT("'<f4'", "False", "(1,1,1,1,1,1,1,1,2)"), "rank is past the limit"},
};

TEST_EACH(what_is_no_plain_array_is_refused, COUNT(refusals)) {
    const int64_t size = make_file(1, refusals[_i].dict, &(int64_t){-1}, 8);
    REFUSED(gdnn_load_npy_bytes(ctx, file, size), GDNN_BAD_FORMAT, refusals[_i].words);
}

TEST(archives_and_pickles_are_refused_by_name) {
    REFUSED(gdnn_load_npy_bytes(ctx, "PK\3\4 a zip", 10), GDNN_BAD_FORMAT, ".pt file");
    REFUSED(gdnn_load_npy_bytes(ctx, "\x80\4 a pickle", 11), GDNN_BAD_FORMAT, "numpy.save");
}

TEST(a_wrong_start_is_refused_before_the_header_is_read) {
    REFUSED(gdnn_load_npy_bytes(ctx, "some text", 9), GDNN_BAD_FORMAT, "is not a .npy file");
    REFUSED(gdnn_load_npy_bytes(ctx, "\x93NUMPY\0\0", 8), GDNN_BAD_FORMAT, "version 0");
    REFUSED(gdnn_load_npy_bytes(ctx, "\x93NUMPY\4\0", 8), GDNN_BAD_FORMAT, "version 4");
    REFUSED(gdnn_load_npy_bytes(ctx, "\x93NUMPY\1\0\x11\x27", 10), GDNN_BAD_FORMAT,
            "10001 bytes, past the limit");
}

TEST(a_tensor_goes_to_a_path_and_back) {
    const char *path = scratch_path();
    REFUSED(gdnn_load_npy(ctx, path), GDNN_IO_ERROR, path);
    const gdnn_tensor *tensor = random_tensor(SHAPE(300, 70));
    OK(gdnn_save_npy(tensor, path));
    expect_equal(KEEP(gdnn_load_npy(ctx, path)), tensor);
    FILE *stream = fopen(path, "rb");
    ck_assert(stream && fread(file, 1, 132, stream) == 132 && !fclose(stream));
    const char start[] = "\x93NUMPY\1\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (300,70,)}  ";
    ck_assert_mem_eq(file, start, sizeof start - 1);
    ck_assert_mem_eq(file + 128, floats(tensor), 4);
}
