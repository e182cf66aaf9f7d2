/* Loading into a model that is there already, and the host's metadata. */
#include "io/run.h"

#include <math.h>
#include <stdio.h>

TEST(a_strict_load_names_each_misfit_and_a_pattern_avoids_them) {
    gdnn_layer *model = KEEP(
        CHAIN(ctx, gdnn_dense(ctx, 3, 4, NULL), gdnn_dense(ctx, 4, 2, NULL), gdnn_dense(ctx, 2, 2, NULL)));
    gdnn_file *file = file_of(saved(make_run(1, gdnn_sgd, NULL).model, NULL));
    const gdnn_tensor *before = flat_parameters(model);
    const char *faults[] = {"1.bias has shape", "1.running_var is unexpected", "2.weight is missing"};
    for (int i = 0; i < COUNT(faults); i++)
        FAILS(gdnn_load_weights(file, model, NULL), GDNN_SHAPE_MISMATCH, faults[i]);
    FAILS(gdnn_load_weights(file, model, "3"), GDNN_INVALID_ARGUMENT, "selects no parameter");
    expect_equal(flat_parameters(model), before);

    OK(gdnn_load_weights(file, model, "0"));
    ck_assert_str_eq(gdnn_file_mismatches(file), "");
    const float *after = floats(flat_parameters(model));
    ck_assert_mem_eq(after, floats(KEEP(gdnn_load_tensor(file, "0.weight"))), 12 * sizeof(float));
    ck_assert_mem_eq(after + 16, floats(before) + 16, 16 * sizeof(float));
}

TEST(misfits_past_the_room_of_a_message_are_all_listed) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    for (int i = 0; i < 100; i++)
        OK(gdnn_append(model, gdnn_dense(ctx, 1, 1, NULL)));
    gdnn_file *file =
        file_of(handmade("{'a\\nb':{'dtype':'F32','shape':[0],'data_offsets':[0,0]}}", NULL, 0));
    FAILS(gdnn_load_weights(file, model, NULL), GDNN_SHAPE_MISMATCH, "gdnn_file_mismatches lists the rest");
    int lines = 0;
    for (const char *c = gdnn_file_mismatches(file); *c; c++)
        lines += *c == '\n';
    ck_assert_int_eq(lines, 201);
    ck_assert(strstr(gdnn_file_mismatches(file), "\n99.bias is missing\n"));
}

static gdnn_layer *three_weights(void) {
    return KEEP(gdnn_dense(ctx, 3, 1, &(gdnn_dense_options){sizeof(gdnn_dense_options), .no_bias = 1}));
}

static gdnn_file *weights_of_type(const char *dtype, const void *data, int bytes) {
    char header[128];
    snprintf(header, sizeof header, "{'weight':{'dtype':'%s','shape':[1,3],'data_offsets':[0,%d]}}", dtype,
             bytes);
    return file_of(handmade(header, data, bytes));
}

static const struct {
    const char *dtype;
    const void *data;
    int bytes;
    float values[3];
} conversions[] = {
    {"F16", (const uint16_t[]){0xC100, 0x0001, 0x7C00}, 6, {-2.5F, 0x1p-24F, INFINITY}},
    {"BF16", (const uint16_t[]){0xC020, 0x3F81, 0x7F7F}, 6, {-2.5F, 0x1.02p0F, 0x1.FEp127F}},
    {"F64", (const double[]){-2.5, 0.1, 1e30}, 24, {-2.5F, 0.1F, 1e30F}},
};

TEST_EACH(other_floats_are_converted, COUNT(conversions)) {
    gdnn_layer *model = three_weights();
    OK(gdnn_load_weights(weights_of_type(conversions[_i].dtype, conversions[_i].data, conversions[_i].bytes),
                         model, NULL));
    ck_assert_mem_eq(floats(flat_parameters(model)), conversions[_i].values, sizeof(float[3]));
}

TEST(quantized_weights_are_refused) {
    FAILS(gdnn_load_weights(weights_of_type("I8", NULL, 3), three_weights(), NULL), GDNN_SHAPE_MISMATCH,
          "weight is I8, not F32");
    REFUSED(gdnn_load_tensor(weights_of_type("F8_E4M3", NULL, 3), "weight"), GDNN_BAD_FORMAT,
            "does not read");
}

/* Rows that fill several chunks, and one row that is longer than a chunk. */
TEST_EACH(large_weights_have_their_public_layout_in_the_file, 2) {
    gdnn_layer *model = KEEP(_i ? gdnn_dense(ctx, 70001, 3, NULL) : gdnn_dense(ctx, 700, 201, NULL));
    gdnn_file *file = file_of(saved(model, NULL));
    gdnn_tensor *weight = empty_tensor();
    OK(gdnn_read_parameter(model, "weight", weight));
    expect_equal(KEEP(gdnn_load_tensor(file, "weight")), weight);
    expect_equal(flat_parameters(KEEP(gdnn_load_model(file))), flat_parameters(model));
}

TEST(a_file_may_lie_at_any_address) {
    gdnn_layer *model = KEEP(gdnn_dense(ctx, 20, 19, NULL));
    const gdnn_tensor *bytes = saved(model, NULL);
    const int64_t size = gdnn_tensor_count(bytes);
    char *room = gdnn_tensor_data(KEEP(gdnn_tensor_create(ctx, GDNN_U8, SHAPE(size + 1))));
    gdnn_file *file = keep_file(gdnn_file_wrap(ctx, memcpy(room + 1, gdnn_tensor_data(bytes), size), size));
    expect_equal(flat_parameters(KEEP(gdnn_load_model(file))), flat_parameters(model));
}

static const char *const texts[] = {"",
                                    "plain",
                                    "\"},\"x\":{\"dtype\":\"F32\"}",
                                    "\\",
                                    "\\\"[[[[[[[[[[ 1.5",
                                    "a\nb\t\x01\x7F",
                                    "Gr\xC3\xBC\xC3\x9F \xF0\x9F\x99\x82",
                                    "%s%n",
                                    "__metadata__"};

TEST(the_hosts_metadata_and_names_stay_text) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    OK(gdnn_append_named(model, "\"}\\", gdnn_dense(ctx, 1, 1, NULL)));
    gdnn_file *file = file_of(
        saved(model, &(gdnn_save_options){sizeof(gdnn_save_options), COUNT(texts), texts, texts, NULL}));
    for (int i = 0; i < COUNT(texts); i++)
        ck_assert_pstr_eq(gdnn_file_metadata(file, texts[i]), texts[i]);
    ck_assert_ptr_null(gdnn_file_metadata(file, "x"));
    ck_assert_pstr_eq(gdnn_file_tensor_name(file, 1), "\"}\\.weight");
    ck_assert_ptr_null(gdnn_file_tensor_name(file, 2));
    expect_equal(flat_parameters(KEEP(gdnn_load_model(file))), flat_parameters(model));
}

static const struct {
    int64_t count;
    const char *keys[2], *values[2], *words;
} bad_metadata[] = {
    {1, {"gdnn.version"}, {"2"}, "starts with gdnn."},
    {2, {"a", "a"}, {"1", "2"}, "given twice"},
    {1, {"a"}, {"\xFF"}, "not UTF-8"},
    {1, {"\xC3"}, {""}, "not UTF-8"},
    {1, {"a"}, {NULL}, "is NULL"},
    {1, {NULL}, {"a"}, "is NULL"},
    {65537, {NULL}, {NULL}, "from 0 to 65536"},
    {-1, {NULL}, {NULL}, "got -1"},
};

TEST_EACH(bad_metadata_is_refused, COUNT(bad_metadata)) {
    const gdnn_save_options options = {sizeof options, bad_metadata[_i].count, bad_metadata[_i].keys,
                                       bad_metadata[_i].values, NULL};
    FAILS(gdnn_save_bytes(three_weights(), empty_tensor(), &options), GDNN_INVALID_ARGUMENT,
          bad_metadata[_i].words);
}

TEST(a_header_too_long_to_read_back_is_not_written) {
    gdnn_tensor *room = KEEP(gdnn_tensor_create(ctx, GDNN_U8, SHAPE((16 << 20) + 1)));
    const char *text = memset(gdnn_tensor_data(room), 'a', 16 << 20);
    const gdnn_save_options options = {sizeof options, 1, texts, &text, NULL};
    FAILS(gdnn_save_bytes(three_weights(), empty_tensor(), &options), GDNN_INVALID_ARGUMENT,
          "past the limit of 16777216");
}
