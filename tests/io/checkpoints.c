#include "io/run.h"
#include "support/models.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_same_run(const run *actual, const run *expected) {
    expect_equal(flat_parameters(actual->model), flat_parameters(expected->model));
    expect_equal(parameter_of(actual->model, "1.running_var"),
                 parameter_of(expected->model, "1.running_var"));
    expect_same_bytes(checkpoint_of(actual), checkpoint_of(expected));
}

static const struct {
    optimizer_maker *first, *second;
    double momentum; /* of the first, and set only before the save, so that the load must find room for it */
} rules[] = {
    {gdnn_adam, NULL, 0},      {gdnn_sgd, NULL, 0},       {gdnn_sgd, NULL, 0.9},     {gdnn_adagrad, NULL, 0},
    {gdnn_rmsprop, NULL, 0.5}, {gdnn_adadelta, NULL, 0},  {gdnn_adamw, NULL, 0},     {gdnn_lion, NULL, 0},
    {gdnn_muon, NULL, 0.8},    {gdnn_muon, gdnn_lion, 0}, {gdnn_adam, gdnn_adam, 0},
};

static run after_ten_steps(int row) {
    const run r = make_run(1, rules[row].first, rules[row].second);
    if (rules[row].momentum) OK(gdnn_optimizer_set(r.optimizers[0], GDNN_MOMENTUM, rules[row].momentum));
    OK(gdnn_optimizer_set_for(r.optimizers[0], "*bias", GDNN_RATE_SCALE, 1.0 / 3));
    OK(gdnn_optimizer_set_for(r.optimizers[0], "*weight", GDNN_WEIGHT_DECAY, 0.07));
    run_steps(&r, 10);
    return r;
}

TEST_EACH(ten_steps_in_another_process_and_ten_more_give_the_bits_of_twenty, COUNT(rules)) {
    const char *path = scratch_path();
    const pid_t child = fork();
    if (!child) {
        const run first_half = after_ten_steps(_i);
        _exit(save_run(&first_half, path, NULL));
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && !status);
    const run whole = after_ten_steps(_i), resumed = make_run(2, rules[_i].first, rules[_i].second);
    OK(load_run(&resumed, keep_file(gdnn_file_open(ctx, path))));
    run_steps(&whole, 10);
    run_steps(&resumed, 10);
    expect_same_run(&resumed, &whole);
}

TEST(going_back_to_a_checkpoint_forgets_later_state_and_gradients) {
    const run expected = make_run(1, gdnn_sgd, NULL), r = make_run(2, gdnn_sgd, NULL);
    OK(gdnn_optimizer_set(r.optimizers[0], GDNN_MOMENTUM, 0.9));
    run_steps(&r, 3);
    run_backward(&r);
    OK(load_run(&r, file_of(checkpoint_of(&expected))));
    expect_same_run(&r, &expected);
    OK(gdnn_optimizer_set(r.optimizers[0], GDNN_MOMENTUM, 0.5));
    OK(gdnn_optimizer_set(expected.optimizers[0], GDNN_MOMENTUM, 0.5));
    run_steps(&r, 3);
    run_steps(&expected, 3);
    expect_same_run(&r, &expected);
}

TEST(what_is_frozen_comes_from_the_checkpoint) {
    const run first = make_run(1, gdnn_adam, NULL), second = make_run(2, gdnn_adam, NULL);
    OK(gdnn_freeze(first.model, "0.weight, 1.running*", 1));
    OK(gdnn_freeze(second.model, "1.bias", 1));
    run_steps(&second, 1);
    OK(load_run(&second, file_of(checkpoint_of(&first))));
    const gdnn_tensor *weight = parameter_of(first.model, "0.weight");
    run_steps(&first, 3);
    run_steps(&second, 3);
    expect_equal(parameter_of(second.model, "0.weight"), weight);
    ck_assert(floats(parameter_of(second.model, "1.bias"))[0] != 0);
    expect_same_run(&second, &first);
}

TEST(a_batch_order_takes_drop_last_from_the_checkpoint) {
    run runs[] = {make_run(1, gdnn_sgd, NULL), make_run(2, gdnn_sgd, NULL)};
    for (int i = 0; i < 2; i++)
        runs[i].batches = KEEP(gdnn_batches_create(ctx, 13, 4));
    OK(gdnn_batches_set(runs[0].batches, GDNN_DROP_LAST, 1));
    OK(load_run(&runs[1], file_of(checkpoint_of(&runs[0]))));
    int64_t per_epoch;
    OK(gdnn_batches_get(runs[1].batches, GDNN_BATCHES_PER_EPOCH, &per_epoch));
    ck_assert_int_eq(per_epoch, 3);
}

TEST(a_setting_that_the_file_predates_takes_its_default) {
    const run r = make_run(1, gdnn_adam, NULL);
    OK(gdnn_optimizer_set(r.optimizers[0], GDNN_WEIGHT_DECAY, 0.5));
    OK(load_run(&r, file_of(edited(checkpoint_of(&r), "`GDNN_WEIGHT_DECAY`:`5e-1`,", ""))));
    double decay;
    OK(gdnn_optimizer_get(r.optimizers[0], GDNN_WEIGHT_DECAY, &decay));
    ck_assert(decay == 0);
}

TEST(gradients_go_on_accumulating_after_a_load) {
    const run first = make_run(1, gdnn_adam, NULL), second = make_run(2, gdnn_adam, NULL);
    run_backward(&first);
    OK(load_run(&second, file_of(checkpoint_of(&first))));
    expect_equal(flat_gradients(second.model), flat_gradients(first.model));
    run_steps(&first, 2);
    run_steps(&second, 2);
    expect_same_run(&second, &first);
}

TEST(a_step_refused_after_a_load_still_rolls_the_statistics_back) {
    const run first = make_run(1, gdnn_adam, NULL), second = make_run(2, gdnn_adam, NULL);
    run_steps(&first, 2);
    const gdnn_tensor *variance = parameter_of(first.model, "1.running_var");
    run_backward(&first);
    OK(gdnn_write_gradient(first.model, "0.bias", tensor_of((float[]){0, NAN, 0, 0}, SHAPE(4))));
    OK(load_run(&second, file_of(checkpoint_of(&first))));
    ck_assert_int_eq(gdnn_optimizer_step(second.optimizers[0]), GDNN_NOT_FINITE);
    expect_equal(parameter_of(second.model, "1.running_var"), variance);
}

TEST(statistics_that_an_optimizer_on_other_layers_has_passed_stand_after_a_load) {
    gdnn_layer *head = gdnn_dense(ctx, 2, 2, NULL),
               *model = KEEP(CHAIN(ctx, gdnn_batch_norm(ctx, 2, NULL), head));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_loss *mse = KEEP(gdnn_mse(ctx));
    gdnn_tensor *x = random_tensor(SHAPE(5, 2)), *bytes = empty_tensor();
    const gdnn_training_state state = {.struct_size = sizeof state};
    OK(gdnn_train_step(net, mse, KEEP(gdnn_sgd(ctx, head, 0.1)), x, x, NULL));
    OK(gdnn_save_bytes(model, bytes, &(gdnn_save_options){sizeof(gdnn_save_options), .training = &state}));
    OK(gdnn_load_checkpoint(file_of(bytes), model, &state));
    floats(x)[0] = NAN;
    ck_assert_int_eq(gdnn_train_step(net, mse, KEEP(gdnn_sgd(ctx, model, 0.1)), x, x, NULL), GDNN_NOT_FINITE);
    ck_assert_float_eq(*floats(parameter_of(model, "0.num_batches_tracked")), 1);
}

/* A run of one layer, with a gradient from `x` pending. */
static run with_gradient(gdnn_layer *layer, const gdnn_tensor *x) {
    const run r = {KEEP(layer),
                   {KEEP(gdnn_sgd(ctx, layer, 1))},
                   KEEP(gdnn_net_create(ctx, layer)),
                   KEEP(gdnn_batches_create(ctx, 1, 1))};
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_forward(r.net, x, y));
    OK(gdnn_backward(r.net, y, NULL));
    return r;
}

TEST(a_loaded_gradient_is_not_taken_to_be_finite_because_the_one_it_replaced_was) {
    const gdnn_tensor *x = random_tensor(SHAPE(2, 256));
    const run first = with_gradient(gdnn_dense(ctx, 256, 256, NULL), x);
    const run second = with_gradient(gdnn_dense(ctx, 256, 256, NULL), x);
    gdnn_tensor *spoiled = random_tensor(SHAPE(256, 256));
    floats(spoiled)[777] = INFINITY;
    OK(gdnn_write_gradient(first.model, "weight", spoiled));
    OK(load_run(&second, file_of(checkpoint_of(&first))));
    ck_assert_int_eq(gdnn_optimizer_step(second.optimizers[0]), GDNN_NOT_FINITE);
}

static gdnn_layer *used_twice(void) {
    gdnn_layer *dense = gdnn_dense(ctx, 3, 3, NULL);
    return CHAIN(ctx, gdnn_layer_retain(dense), dense);
}

TEST(a_shared_layers_gradient_is_saved_once) {
    const gdnn_tensor *x = random_tensor(SHAPE(2, 3));
    const run first = with_gradient(used_twice(), x), second = with_gradient(used_twice(), x);
    gdnn_file *file = file_of(checkpoint_of(&first));
    ck_assert_pstr_eq(gdnn_file_tensor_name(file, 5), "gdnn:gradient.0.weight");
    ck_assert_ptr_null(gdnn_file_tensor_name(file, 6));
    OK(load_run(&second, file));
    expect_equal(flat_gradients(second.model), flat_gradients(first.model));
}

static run table_with_gradient(int64_t lookups) {
    return with_gradient(gdnn_embedding(ctx, 300, 24, NULL), random_indices(300, SHAPE(lookups)));
}

/* The table's rows are as backward listed them, or all count since the host wrote the gradient. */
TEST_EACH(a_tables_pending_gradient_keeps_its_norm_and_is_cleared_after_the_step, 2) {
    const run runs[] = {table_with_gradient(90), table_with_gradient(40)};
    if (_i) OK(gdnn_write_gradient(runs[0].model, "weight", random_tensor(SHAPE(300, 24))));
    OK(load_run(&runs[1], file_of(checkpoint_of(&runs[0]))));
    const gdnn_tensor *x = random_indices(300, SHAPE(50)), *dy = random_tensor(SHAPE(50, 24));
    double norms[2];
    for (int i = 0; i < 2; i++) {
        OK(gdnn_clip_gradient_norm(runs[i].model, 1, &norms[i]));
        for (int step = 0; step < 2; step++) {
            OK(gdnn_forward(runs[i].net, x, empty_tensor()));
            OK(gdnn_backward(runs[i].net, dy, NULL));
            OK(gdnn_optimizer_step(runs[i].optimizers[0]));
        }
    }
    ck_assert(norms[0] == norms[1]);
    expect_equal(flat_parameters(runs[1].model), flat_parameters(runs[0].model));
}

TEST(touched_rows_that_lie_outside_the_table_are_not_used) {
    const run first = table_with_gradient(1), second = table_with_gradient(40);
    gdnn_tensor *bytes = checkpoint_of(&first);
    memset((char *)gdnn_tensor_data(bytes) + gdnn_tensor_count(bytes) - 4, 0x7F, 4);
    ck_assert_int_eq(*(int32_t *)gdnn_tensor_data(KEEP(gdnn_load_tensor(file_of(bytes), "gdnn:rows.weight"))),
                     0x7F7F7F7F);
    OK(load_run(&second, file_of(bytes)));
    OK(gdnn_optimizer_step(first.optimizers[0]) || gdnn_optimizer_step(second.optimizers[0]));
    expect_equal(flat_parameters(second.model), flat_parameters(first.model));
}

TEST_EACH(touched_rows_that_are_no_list_of_indices_are_refused, 2) {
    const run r = table_with_gradient(1);
    const gdnn_tensor *bytes =
        edited(checkpoint_of(&r), "'I32','shape':[1]", _i ? "'F32','shape':[1]" : "'I32','shape':[]");
    FAILS(load_run(&r, file_of(bytes)), GDNN_BAD_FORMAT, "must be a list of at most 300 I32");
}

static const struct {
    const char *old, *replacement;
    gdnn_status status;
    const char *words;
} misfits[] = {
    {"gdnn.training", "training", GDNN_BAD_FORMAT, "is not a checkpoint"},
    {"`adam`", "`lion`", GDNN_SHAPE_MISMATCH, "optimizers[0]: was lion, and is now adam"},
    {"`nets`:[", "`nets`:[{},", GDNN_SHAPE_MISMATCH, "nets has length 2, but the one given has 1"},
    {"`examples`:12", "`examples`:11", GDNN_SHAPE_MISMATCH,
     "had 11 examples in batches of 4, and now has 12"},
    {"`batch_size`:4", "`batch_size`:5", GDNN_SHAPE_MISMATCH, "batches of 5, and now has 12 in batches of 4"},
    {"`position`:", "`position`:-", GDNN_BAD_FORMAT, "position"},
    {"`1.bias`:", "`2.bias`:", GDNN_SHAPE_MISMATCH, "did not update 1.bias"},
    {"`steps`:2", "`steps`:-2", GDNN_BAD_FORMAT, "0.weight: steps"},
    {"`999e-3`", "`999e0`", GDNN_BAD_FORMAT, "BETA2"},
    {"`999e-3`", "`0,999`", GDNN_BAD_FORMAT, "must be a string like"},
    {"`exp_avg_sq`", "`square`", GDNN_BAD_FORMAT, "its state is not that of adam"},
    {"1.bias.exp_avg'", "1.bias.average'", GDNN_BAD_FORMAT, "must hold gdnn:optimizer.0.1.bias.exp_avg"},
    {"`dropout`", "`relu`", GDNN_SHAPE_MISMATCH, "is a relu, where the model has a dropout"},
    {"`inputs`:3,", "", GDNN_SHAPE_MISMATCH, "its inputs differs"},
    {"`rate`:`1e-1`", "`rate`:`2e0`", GDNN_BAD_FORMAT, "record 2 of its architecture: rate"},
    {"gdnn.architecture", "architecture", GDNN_BAD_FORMAT, "holds no architecture"},
    {"`parameters`:{", "`parameters`:{`extra`:0,", GDNN_SHAPE_MISMATCH, "updated 5 parameters, and now 4"},
    {"`settings`:{", "`settings`:{`GDNN_RHO`:`1e0`,", GDNN_BAD_FORMAT, "settings are not those of adam"},
    {"`settings`:", "`options`:", GDNN_BAD_FORMAT, "optimizers[0]: has the unknown key \"options\""},
    {"`steps`:2,", "", GDNN_BAD_FORMAT, "0.weight: steps is missing"},
    {"`rate_scale`:`1e0`", "`rate_scale`:1", GDNN_BAD_FORMAT, "rate_scale must be a string"},
    {"`rate_scale`:`1e0`", "`rate_scale`:`-1e0`", GDNN_BAD_FORMAT, "rate_scale must be finite and not"},
    {"`weight_decay`:`-1e0`", "`weight_decay`:1", GDNN_BAD_FORMAT, "weight_decay must be a string"},
    {"`weight_decay`:`-1e0`", "`weight_decay`:`-2e0`", GDNN_BAD_FORMAT, "weight_decay must be finite"},
    {"[`exp_avg`,`exp_avg_sq`]", "0", GDNN_BAD_FORMAT, "its state is not that of adam"},
    {"`exp_avg_sq`", "0", GDNN_BAD_FORMAT, "its state is not that of adam"},
    {"exp_avg':{'dtype':'F32'", "exp_avg':{'dtype':'I32'", GDNN_BAD_FORMAT,
     "as real numbers of shape (4, 3)"},
    {"gradient.0.bias':{'dtype':'F32','shape':[4", "gradient.0.bias':{'dtype':'F32','shape':[1,4",
     GDNN_BAD_FORMAT, "of shape (4)"},
    {"`random_key`:", "`random_seed`:", GDNN_BAD_FORMAT, "nets[0]: has the unknown key"},
    {"`shuffle`:true", "`shuffle`:1", GDNN_BAD_FORMAT, "batches[0]: shuffle: Expected true or false"},
    {"`kind`:`dropout`,", "", GDNN_BAD_FORMAT, "record 2 of its architecture: kind is missing"},
    {"`kind`:`dense`,", "`kind`:`dense`,`frozen`:[`gain`],", GDNN_BAD_FORMAT, "no parameter of dense"},
    {"'0.bias'", "'0.gain'", GDNN_SHAPE_MISMATCH, "0.bias is missing"},
    {"[0,1,2]", "[0,1]", GDNN_SHAPE_MISMATCH, "not named or wired like"},
    {"[0,1,2]", "[0,1,{`name`:`drop`,`layer`:2}]", GDNN_SHAPE_MISMATCH, "not named or wired like"},
    {"[0,1,2]", "[0,1,{`name`:`2`,`layer`:2,`sources`:`0`}]", GDNN_SHAPE_MISMATCH, "not named or wired like"},
    {"[0,1,2]", "[0,1,{}]", GDNN_BAD_FORMAT, "name is missing"},
    {"[0,1,2]", "[1,0,2]", GDNN_SHAPE_MISMATCH, "not named or wired like"},
    {"[{`kind`", "[{`kind`:`relu`},{`kind`", GDNN_SHAPE_MISMATCH, "holds 5 layers, where the model has 4"},
};

TEST_EACH(a_checkpoint_that_does_not_fit_changes_nothing, COUNT(misfits)) {
    const run first = make_run(1, gdnn_adam, NULL), second = make_run(2, gdnn_adam, NULL);
    run_steps(&first, 2);
    run_backward(&first);
    const gdnn_tensor *before = checkpoint_of(&second);
    gdnn_file *file = file_of(edited(checkpoint_of(&first), misfits[_i].old, misfits[_i].replacement));
    FAILS(load_run(&second, file), misfits[_i].status, misfits[_i].words);
    expect_same_bytes(checkpoint_of(&second), before);
}

TEST(an_optimizer_of_another_model_is_refused) {
    run r = make_run(1, gdnn_adam, NULL);
    r.optimizers[1] = make_run(2, gdnn_adam, NULL).optimizers[0];
    FAILS(save_run(&r, NULL, empty_tensor()), GDNN_INVALID_ARGUMENT,
          "optimizer 1 updates a 0.weight that is not");
}

/* `make test` builds the locale into TEST_LOCALES, if the machine has its source. */
static bool enter_german_locale(void) {
    if (setlocale(LC_ALL, "de_DE.UTF-8")) return true;
    const char *folder = getenv("TEST_LOCALES");
    return folder && !setenv("LOCPATH", folder, 1) && setlocale(LC_ALL, "de_DE");
}

TEST(a_locale_with_a_decimal_comma_writes_and_reads_the_same_bytes) {
    const run first = after_ten_steps(0), second = make_run(2, gdnn_adam, NULL),
              third = make_run(3, gdnn_adam, NULL);
    const gdnn_tensor *plain = checkpoint_of(&first);
    SKIP_UNLESS(enter_german_locale());
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    const gdnn_tensor *german = checkpoint_of(&first);
    OK(load_run(&second, file_of(plain)));
    ck_assert(setlocale(LC_ALL, "C"));
    OK(load_run(&third, file_of(german)));
    expect_same_bytes(german, plain);
    expect_same_run(&second, &first);
    expect_same_run(&third, &first);
}
