/* Building a model from its file alone. */
#include "io/support.h"

#include <stdio.h>

static gdnn_file *file_with(const char *records) {
    char header[4096];
    snprintf(header, sizeof header, "{'__metadata__':{'gdnn.architecture':'%s'}}", records);
    return file_of(handmade(header, NULL, 0));
}

#define RELU "{`kind`:`relu`}"
#define DEEP_LSTM "{`kind`:`lstm`,`config`:{`inputs`:1,`hidden`:1,`layers`:1000}}"
#define WITH_CONFIG(kind, config) "[{`kind`:`" kind "`,`config`:{" config "}}]"
#define HOLDING(kind, children) "[" RELU ",{`kind`:`" kind "`,`children`:[" children "]}]"

static const struct {
    const char *records, *words;
} lies[] = {
    {"[", "not valid JSON"},
    {"[[[[[[[[[", "nests deeper"},
    {"[]", "must list from 1"},
    {RELU, "must list from 1"},
    {"[3]", "record 0 of its architecture"},
    {"[{`kind`:`relu`,`colour`:1}]", "colour"},
    {"[{}]", "kind is missing"},
    {"[{`kind`:1}]", "kind: Expected string"},
    {"[{`kind`:`relu`,`config`:1}]", "must be an object"},
    {"[{`kind`:`relu`,`frozen`:1}]", "must be lists"},
    {"[{`kind`:`relu`,`frozen`:[1]}]", "no parameter of relu"},
    {"[{`kind`:`relu`,`children`:1}]", "must be lists"},
    {"[{`kind`:`relu`,`frozen`:[`weight`]}]", "no parameter of relu"},
    {WITH_CONFIG("dense", "`width`:1"), "dense has no setting \"width\""},
    {WITH_CONFIG("dense", "`inputs`:`1`"), "inputs must be an integer"},
    {WITH_CONFIG("dense", "`inputs`:-1,`outputs`:1"), "got -1"},
    {WITH_CONFIG("dense", "`inputs`:1,`outputs`:1,`no_bias`:2"), "no_bias"},
    {WITH_CONFIG("dense", "`inputs`:16000000,`outputs`:16000000"), "weight is missing"},
    {WITH_CONFIG("dropout", "`rate`:`1e999`"), "rate"},
    {WITH_CONFIG("dropout", "`rate`:1"), "rate must be a string"},
    {WITH_CONFIG("dropout", "`rate`:``"), "rate must be a string"},
    {WITH_CONFIG("dropout", "`rate`:`1-1`"), "rate must be a string"},
    {WITH_CONFIG("relu", "`slope`:1"), "relu has no setting"},
    {WITH_CONFIG("reshape", "`shape`:1"), "shape must be a list"},
    {"[" DEEP_LSTM "," DEEP_LSTM "]", "but the file has 0"},
    {HOLDING("sequential", "{`layer`:0}"), "name is missing"},
    {WITH_CONFIG("graph", "`inputs`:3"), "at most 1023 bytes"},
    {HOLDING("sequential", "1"), "not an earlier record"},
    {HOLDING("sequential", "-1"), "not an earlier record"},
    {HOLDING("sequential", "{`name`:`a.b`,`layer`:0}"), "a.b"},
    {HOLDING("sequential", "0,{`name`:`0`,`layer`:0}"), "already has a layer named \"0\""},
    {HOLDING("sequential", "{`name`:`a`,`layer`:0,`sources`:`x`}"), "record 1"},
    {HOLDING("relu", "0"), "relu is not a container"},
};

TEST_EACH(a_lying_architecture_is_refused, COUNT(lies)) {
    REFUSED(gdnn_load_model(file_with(lies[_i].records)), GDNN_BAD_FORMAT, lies[_i].words);
}

/* Each record holds the one before it once or twice. */
static const struct {
    const char *first;
    bool twice;
    const char *words;
} towers[] = {
    {RELU, false, "nest deeper"},
    {RELU, true, "more than the limit of 262144 layers"},
    {"{`kind`:`lstm`,`config`:{`inputs`:1,`hidden`:1,`layers`:100}}", true, "but the file has 0"},
};

TEST_EACH(a_short_file_cannot_describe_a_huge_model, COUNT(towers)) {
    char records[3000], *end = stpcpy(stpcpy(records, "["), towers[_i].first);
    for (int i = 0; i < 40; i++) {
        end += snprintf(end, 48, ",{`kind`:`sequential`,`children`:[%d", i);
        if (towers[_i].twice) end += snprintf(end, 8, ",%d", i);
        end = stpcpy(end, "]}");
    }
    stpcpy(end, "]");
    REFUSED(gdnn_load_model(file_with(records)), GDNN_BAD_FORMAT, towers[_i].words);
}

TEST(a_file_from_pytorch_or_a_later_version_says_what_is_lacking) {
    REFUSED(gdnn_load_model(file_of(handmade("{}", NULL, 0))), GDNN_BAD_FORMAT, "call gdnn_load_weights");
    REFUSED(gdnn_load_model(file_with("[{`kind`:`capsule`}]")), GDNN_UNSUPPORTED,
            "no layer called \"capsule\"");
}

static int32_t no_forward(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                          gdnn_tensor *output, int32_t training) {
    return 1;
}

static int32_t no_backward(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                           const gdnn_tensor *output, const gdnn_tensor *output_gradient,
                           gdnn_tensor *const *input_gradients, gdnn_tensor *const *parameter_gradients) {
    return 1;
}

static gdnn_layer *model_with_custom_layer(void) {
    const gdnn_custom_layer_options options = {sizeof options, .name = "dense", .forward = no_forward,
                                               .backward = no_backward};
    const gdnn_tensor *gain = random_tensor(SHAPE(5));
    return KEEP(CHAIN(ctx, gdnn_dense(ctx, 2, 5, NULL),
                      gdnn_custom_layer(ctx, 1, (const char *[]){"gain"}, &gain, &options)));
}

TEST(a_custom_layer_is_not_rebuilt_but_takes_its_weights_and_resumes) {
    gdnn_layer *first = model_with_custom_layer(), *second = model_with_custom_layer(),
               *third = model_with_custom_layer();
    const gdnn_training_state state = {.struct_size = sizeof state};
    gdnn_file *file =
        file_of(saved(first, &(gdnn_save_options){sizeof(gdnn_save_options), .training = &state}));
    REFUSED(gdnn_load_model(file), GDNN_UNSUPPORTED, "the host's callbacks");
    OK(gdnn_load_weights(file, second, NULL));
    OK(gdnn_load_checkpoint(file, third, &state));
    expect_equal(flat_parameters(second), flat_parameters(first));
    expect_equal(flat_parameters(third), flat_parameters(first));
}

TEST(a_parameter_with_the_name_of_the_metadata_is_not_saved) {
    const gdnn_custom_layer_options options = {sizeof options, .forward = no_forward,
                                               .backward = no_backward};
    const gdnn_tensor *values = random_tensor(SHAPE(1));
    gdnn_layer *layer = KEEP(gdnn_custom_layer(ctx, 1, (const char *[]){"__metadata__"}, &values, &options));
    FAILS(gdnn_save_bytes(layer, empty_tensor(), NULL), GDNN_INVALID_ARGUMENT, "named __metadata__");
}

TEST(shared_layers_stay_shared_and_frozen_ones_frozen) {
    gdnn_layer *dense = gdnn_dense(ctx, 3, 3, NULL);
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_layer_retain(dense), CHAIN(ctx, gdnn_tanh(ctx), dense)));
    OK(gdnn_freeze(model, "0.bias", 1));
    gdnn_file *file = file_of(saved(model, NULL));
    ck_assert_pstr_eq(gdnn_file_tensor_name(file, 3), "1.1.weight");
    gdnn_layer *loaded = KEEP(gdnn_load_model(file));
    const gdnn_tensor *before = flat_parameters(loaded), *x = random_tensor(SHAPE(4, 3));
    expect_equal(before, flat_parameters(model));
    OK(gdnn_train_step(KEEP(gdnn_net_create(ctx, loaded)), KEEP(gdnn_mse(ctx)),
                       KEEP(gdnn_sgd(ctx, loaded, 1)), x, x, NULL));
    const float *after = floats(flat_parameters(loaded));
    for (int i = 0; i < 12; i++)
        ck_assert((after[i] == floats(before)[i]) == (i >= 9));
}

/* Each layer reads the first, which a search backwards would find last. */
TEST(a_graph_of_a_hundred_thousand_named_layers_loads) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "x", "n99999")), *relu = KEEP(gdnn_relu(ctx));
    gdnn_status status = gdnn_connect(graph, "n0", gdnn_layer_retain(relu), "x");
    for (int i = 1; !status && i < 100000; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        status = gdnn_connect(graph, name, gdnn_layer_retain(relu), "n0");
    }
    OK(status);
    gdnn_layer *loaded = KEEP(gdnn_load_model(file_of(saved(graph, NULL))));
    FAILS(gdnn_connect(loaded, "n54321", gdnn_relu(ctx), "n99999"), GDNN_INVALID_ARGUMENT, "already has");
}
