/* Repeats in gdnn what generate.py did in PyTorch. */
#include "parity/parity.h"

#include "io/support.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_PORTS 8

typedef struct tensors {
    int32_t count;
    gdnn_tensor *at[MOST_PORTS];
} tensors;

#define READ_ONLY(list) (list).count, (const gdnn_tensor *const *)(list).at

typedef struct run {
    const parity_row *row;
    gdnn_file *file;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;           /* or NULL */
    gdnn_optimizer *optimizer; /* or NULL */
    tensors inputs, targets, outputs, output_gradients;
    gdnn_tensor *weights; /* or NULL */
} run;

static const char *reference_path(const char *area, const char *name) {
    static char path[1024];
    const char *folder = getenv("PARITY_REFERENCES");
    snprintf(path, sizeof path, "%s/%s/%s.safetensors", folder ? folder : "tests/parity/reference", area,
             name);
    return path;
}

void expect_reference_count(const char *area, int count) {
    glob_t found;
    ck_assert_int_eq(glob(reference_path(area, "*"), 0, NULL, &found), 0);
    ck_assert_int_eq(found.gl_pathc, count);
    globfree(&found);
}

/* The tensor at `index` of a group, or NULL. */
static gdnn_tensor *numbered(const run *r, const char *group, int64_t index) {
    char name[64];
    snprintf(name, sizeof name, "gdnn:%s.%lld", group, (long long)index);
    gdnn_tensor *tensor = gdnn_load_tensor(r->file, name);
    return tensor ? KEEP(tensor) : NULL;
}

static tensors group_of(const run *r, const char *group) {
    tensors list = {0};
    while (list.count < MOST_PORTS && (list.at[list.count] = numbered(r, group, list.count)))
        list.count++;
    return list;
}

static tensors empty_tensors(int32_t count) {
    tensors list = {0};
    while (list.count < count)
        list.at[list.count++] = empty_tensor();
    return list;
}

static double tolerance_of(const run *r) {
    return r->row->tolerance ? r->row->tolerance : 1e-5;
}

static void compare(const run *r, const char *what, const gdnn_tensor *actual, const gdnn_tensor *expected) {
    char label[1024];
    snprintf(label, sizeof label, "%s: %s", r->row->name, what);
    expect_shape(actual, gdnn_tensor_rank(expected), gdnn_tensor_shape(expected));
    const int64_t *counts = gdnn_tensor_dtype(expected) == GDNN_I64 ? gdnn_tensor_data(expected) : NULL;
    for (int64_t i = 0; i < gdnn_tensor_count(actual); i++)
        expect_near(floats(actual)[i], counts ? (double)counts[i] : floats(expected)[i], tolerance_of(r),
                    label, i);
}

static void compare_group(const run *r, const char *group, const tensors *actual) {
    for (int32_t i = 0; i < actual->count; i++)
        if (actual->at[i]) compare(r, group, actual->at[i], numbered(r, group, i));
}

static void compare_named(const run *r, const char *prefix,
                          gdnn_status (*read)(gdnn_layer *, const char *, gdnn_tensor *)) {
    const char *name;
    gdnn_tensor *actual = empty_tensor();
    for (int64_t i = 0; (name = gdnn_file_tensor_name(r->file, i)); i++) {
        if (strncmp(name, prefix, strlen(prefix)) != 0) continue;
        OK(read(r->model, name + strlen(prefix), actual));
        compare(r, name, actual, KEEP(gdnn_load_tensor(r->file, name)));
    }
}

static run set_up(const char *area, const parity_row *row) {
    run r = {row, keep_file(gdnn_file_open(ctx, reference_path(area, row->name))),
             .model = KEEP(row->model(ctx, row->variant))};
    OK(gdnn_load_weights(r.file, r.model, NULL));
    r.net = KEEP(gdnn_net_create(ctx, r.model));
    if (row->loss) r.loss = KEEP(row->loss(ctx));
    for (const parity_setting *setting = row->loss_settings; setting->key; setting++)
        OK(gdnn_loss_set(r.loss, setting->key, setting->value));
    int64_t parameters;
    OK(gdnn_parameter_count(r.model, &parameters));
    if (parameters)
        r.optimizer =
            KEEP((row->optimizer ? row->optimizer : gdnn_sgd)(ctx, r.model, row->rate ? row->rate : 0.05));
    for (const parity_setting *setting = row->optimizer_settings; setting->key; setting++)
        OK(gdnn_optimizer_set(r.optimizer, setting->key, setting->value));
    r.inputs = group_of(&r, "input");
    r.targets = group_of(&r, "target");
    r.weights = numbered(&r, "weights", 0);
    r.outputs = empty_tensors(group_of(&r, "output").count);
    r.output_gradients = r.loss ? empty_tensors(r.outputs.count) : group_of(&r, "direction");
    return r;
}

static double objective(const run *r) {
    double sum = 0;
    for (int32_t i = 0; i < r->outputs.count; i++) {
        gdnn_tensor *y = r->outputs.at[i], *dy = r->output_gradients.at[i];
        double value = 0;
        if (r->loss) OK(gdnn_loss_eval_weighted(r->loss, y, r->targets.at[i], r->weights, &value, dy));
        for (int64_t j = 0; !r->loss && j < gdnn_tensor_count(y); j++)
            value += (double)floats(y)[j] * floats(dy)[j];
        sum += value;
    }
    return sum;
}

static double plain_step(const run *r, bool compare_all) {
    tensors input_gradients = {r->inputs.count, {0}};
    for (int32_t i = 0; i < r->inputs.count; i++)
        if (numbered(r, "input_gradient", i)) input_gradients.at[i] = empty_tensor();
    OK(gdnn_forward_many(r->net, READ_ONLY(r->inputs), r->outputs.count, r->outputs.at, 0));
    if (compare_all) compare_group(r, "output", &r->outputs);
    const double value = objective(r);
    OK(gdnn_backward_many(r->net, READ_ONLY(r->output_gradients), r->inputs.count, input_gradients.at, 0));
    if (compare_all) {
        compare_group(r, "input_gradient", &input_gradients);
        compare_named(r, "gdnn:gradient.", gdnn_read_gradient);
    }
    if (r->optimizer) OK(gdnn_optimizer_step(r->optimizer));
    return value;
}

/* Every other step is fused, where it can be. */
static void train(const run *r) {
    const gdnn_tensor *expected;
    int64_t step = 0;
    for (; (expected = numbered(r, "loss", step)); step++) {
        if (r->row->before_step) r->row->before_step(r->optimizer, step);
        double value;
        if (step % 2 && r->loss && r->optimizer && r->outputs.count == 1)
            OK(gdnn_train_step_many(r->net, r->loss, r->optimizer, READ_ONLY(r->inputs), r->targets.at[0],
                                    r->weights, &value));
        else
            value = plain_step(r, step == 0);
        char label[256];
        snprintf(label, sizeof label, "%s: loss", r->row->name);
        expect_near(value, *floats(expected), tolerance_of(r), label, step);
    }
    ck_assert_int_gt(step, 0);
}

void expect_parity(const char *area, const parity_row *row) {
    const run r = set_up(area, row);
    train(&r);
    compare_named(&r, "gdnn:trained.", gdnn_read_parameter);
    OK(gdnn_predict_many(r.net, READ_ONLY(r.inputs), r.outputs.count, r.outputs.at));
    compare_group(&r, "prediction", &r.outputs);

    gdnn_layer *rebuilt = KEEP(gdnn_load_model(file_of(saved(r.model, NULL))));
    const tensors again = empty_tensors(r.outputs.count);
    OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, rebuilt)), READ_ONLY(r.inputs), again.count, again.at));
    for (int32_t i = 0; i < again.count; i++)
        expect_equal(again.at[i], r.outputs.at[i]);
}
