#include "io/run.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#define ENTRY(name, size, offsets) "'" name "':{'dtype':'U8','shape':[" size "],'data_offsets':[" offsets "]}"

static gdnn_file *wrap(const gdnn_tensor *bytes) {
    return gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes));
}

/* Each is followed by 4 bytes. */
static const struct {
    const char *header, *words;
} lies[] = {
    {"{" ENTRY("a", "4", "0,4") "," ENTRY("b", "2", "2,4") "}", "b overlaps a"},
    {"{" ENTRY("a", "2", "2,4") "}", "gap of 2 bytes before a"},
    {"{" ENTRY("a", "3", "0,3") "}", "1 bytes after its last tensor"},
    {"{" ENTRY("a", "9000000000", "0,4") "}", "its offsets are 0 and 4"},
    {"{" ENTRY("a", "9000000000", "0,9000000000") "}", "truncated"},
    {"{" ENTRY("a", "4294967296,4294967296", "0,0") "}", "a: "},
    {"{" ENTRY("a", "-2,-2", "0,4") "}", "a: "},
    {"{" ENTRY("a", "4", "-4,0") "}", "its offsets are -4 and 0"},
    {"{" ENTRY("a", "4", "0,4,4") "}", "two integers"},
    {"{" ENTRY("a", "1,1,1,1,1,1,1,1,4", "0,4") "}", "at most 8 integers"},
    {"{" ENTRY("a", "4.0", "0,4") "}", "decimal point"},
    {"{" ENTRY("a", "4", "0,4") "," ENTRY("a", "0", "4,4") "}", "duplicate"},
    {"{'a':{'dtype':'F7'}}", "unknown dtype \"F7\""},
    {"{'a':{'dtype':'F4','shape':[9],'data_offsets':[0,4]}}", "its offsets are 0 and 4"},
    {"{" ENTRY("a", "4", "4,0") "}", "its offsets are 4 and 0"},
    {"{" ENTRY("a", "'4'", "0,4") "}", "at most 8 integers"},
    {"{" ENTRY("a", "4", "0,null") "}", "two integers"},
    {"{'__metadata__':[]}", "__metadata__: is not a JSON object"},
    {"{},{}", "stray comma"},
    {"{}]", "not valid JSON"},
    {"{'a':3}", "a: has no dtype"},
    {"{'__metadata__':{'a':1}}", "a is not a string"},
    {"{'a':[[[[[[[[[[", "nests deeper"},
    {"{'a", "not valid JSON"},
    {" []", "not a JSON object"},
};

TEST_EACH(a_lying_header_is_refused, COUNT(lies)) {
    REFUSED(wrap(handmade(lies[_i].header, NULL, 4)), GDNN_BAD_FORMAT, lies[_i].words);
}

/* A long header is parsed in pieces. With enough space in the middle, the cut is at the comma after it. */
static const struct {
    const char *before, *after, *words;
} seams[] = {
    {"{" ENTRY("a", "4", "0,4"), "," ENTRY("b", "0", "4,4") "}", NULL},
    {"{" ENTRY("a", "4", "0,4"), "," ENTRY("a", "0", "4,4") "}", "a: is given twice"},
    {"{'__metadata__':null", ",'__metadata__':{}}", "__metadata__: is given twice"},
    {"{" ENTRY("a", "4", "0,4"), ",}", "stray comma"},
    {"{", "," ENTRY("a", "4", "0,4") "}", "stray comma"},
    {"{" ENTRY("a", "4", "0,4"), ",?}", "at byte 5054"},
    {"{}{", "," ENTRY("a", "4", "0,4") "}", "not valid JSON"},
};

TEST_EACH(a_long_header_is_checked_across_its_pieces, COUNT(seams)) {
    char header[6000];
    snprintf(header, sizeof header, "%s%5000s%s", seams[_i].before, "", seams[_i].after);
    const gdnn_tensor *bytes = handmade(header, NULL, 4);
    if (seams[_i].words)
        REFUSED(wrap(bytes), GDNN_BAD_FORMAT, seams[_i].words);
    else
        ck_assert_pstr_eq(gdnn_file_tensor_name(file_of(bytes), 1), "b");
}

TEST(an_empty_tensor_may_start_where_another_does) {
    const char *header = "{" ENTRY("a", "4", "0,4") "," ENTRY("b", "0", "0,0") "}";
    expect_shape(KEEP(gdnn_load_tensor(file_of(handmade(header, NULL, 4)), "b")), SHAPE(0));
}

TEST(more_values_than_the_limit_are_refused_before_they_are_parsed) {
    static char header[(1 << 20) + 16] = "{'a':[";
    memset(header + 6, ',', 1 << 20);
    REFUSED(wrap(handmade(header, NULL, 0)), GDNN_BAD_FORMAT, "limit of 1048576 values");
}

static size_t largest_block;

static void *allocate_small(size_t size) {
    if (size <= largest_block) return malloc(size);
    errno = ENOMEM;
    return NULL;
}

/* Jansson's buffer for a token doubles from 16 bytes, and may fail to at any character, or at the quote. */
TEST(a_string_is_read_whole_or_not_at_all_when_only_small_blocks_are_left) {
    json_set_alloc_funcs(allocate_small, free);
    for (int length = 250; length < 260; length++) {
        char header[300];
        snprintf(header, sizeof header, "{'__metadata__':{'a':'%0*d'}}", length, 0);
        const gdnn_tensor *bytes = handmade(header, NULL, 0);
        largest_block = 255;
        REFUSED(wrap(bytes), GDNN_OUT_OF_MEMORY, "out of memory");
        largest_block = 511;
        gdnn_file *file = wrap(bytes);
        if (file) ck_assert_int_eq(strlen(gdnn_file_metadata(keep_file(file), "a")), length);
        ck_assert(file || gdnn_error_status(ctx) == GDNN_OUT_OF_MEMORY);
    }
    json_set_alloc_funcs(malloc, free);
}

TEST(a_file_cut_anywhere_is_refused) {
    const gdnn_tensor *bytes = saved(make_run(1, gdnn_sgd, NULL).model, NULL);
    for (int64_t size = 0; size < gdnn_tensor_count(bytes); size++)
        REFUSED(gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), size), GDNN_BAD_FORMAT, "truncated");
}

TEST(a_later_version_asks_for_a_newer_library) {
    REFUSED(wrap(handmade("{'__metadata__':{'gdnn.version':'2'}}", NULL, 0)), GDNN_UNSUPPORTED, "newer gdnn");
}

static const struct {
    char start[48];
    const char *words;
} foreign[] = {
    {"PK\3\4", "safetensors.torch.save_file"},
    {"\x80\2\x8A", "pickle"},
    {"\x93NUMPY", "gdnn_load_npy"},
    {"version https://", "git lfs pull"},
    {"some other text", "not a safetensors file"},
    {"#include <stdio.h>", "not a safetensors file"},
    {"\0\0\0\x7F\0\0\0\0{", "past the limit of 16777216"},
};

TEST_EACH(a_file_of_another_kind_is_named, COUNT(foreign)) {
    REFUSED(gdnn_file_wrap(ctx, foreign[_i].start, sizeof foreign->start), GDNN_BAD_FORMAT,
            foreign[_i].words);
}
