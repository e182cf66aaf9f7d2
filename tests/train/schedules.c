/* The schedules against PyTorch's. */
#include "support/tensors.h"

#include <math.h>

#include "train/schedules.inc"

#define RATE 0.1
#define STEPS 12

typedef gdnn_optimizer *optimizer_maker(gdnn_context *context, gdnn_layer *model, double rate);

static gdnn_optimizer *make(optimizer_maker *rule) {
    return KEEP(rule(ctx, KEEP(gdnn_dense(ctx, 2, 2, NULL)), RATE));
}

static void expect_setting(const gdnn_optimizer *optimizer, int32_t key, double expected, int64_t step) {
    double value;
    OK(gdnn_optimizer_get(optimizer, key, &value));
    expect_near(value / expected, 1, 1e-11, "the setting over PyTorch's, at step", step);
}

static gdnn_status in_steps(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_step(optimizer, step, RATE, 5, 0.3);
}

static gdnn_status exponential(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_exponential(optimizer, step, RATE, 0.9);
}

static gdnn_status cosine(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_cosine(optimizer, step, RATE, STEPS, 0, 0);
}

static gdnn_status warm_up(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_cosine(optimizer, step, RATE, STEPS, 3, 0.01);
}

static gdnn_status one_cycle(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_one_cycle(optimizer, step, RATE, STEPS);
}

static gdnn_status short_cycle(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_one_cycle(optimizer, step, RATE, COUNT(short_cycle_rates));
}

static gdnn_status impatient(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_plateau(optimizer, metrics[step], 0.5, 0);
}

static gdnn_status patient(gdnn_optimizer *optimizer, int64_t step) {
    return gdnn_schedule_plateau(optimizer, metrics[step], 0.5, 2);
}

#define ROW(rule, schedule, key, values) \
    { rule, schedule, key, COUNT(values), values }

static const struct {
    optimizer_maker *rule;
    gdnn_status (*schedule)(gdnn_optimizer *optimizer, int64_t step);
    int32_t key, steps;
    const double *values;
} rows[] = {
    ROW(gdnn_sgd, in_steps, GDNN_LEARNING_RATE, step_rates),
    ROW(gdnn_sgd, exponential, GDNN_LEARNING_RATE, exponential_rates),
    ROW(gdnn_sgd, cosine, GDNN_LEARNING_RATE, cosine_rates),
    ROW(gdnn_sgd, warm_up, GDNN_LEARNING_RATE, warm_up_rates),
    ROW(gdnn_sgd, one_cycle, GDNN_LEARNING_RATE, one_cycle_rates),
    ROW(gdnn_sgd, one_cycle, GDNN_MOMENTUM, one_cycle_momenta),
    ROW(gdnn_rmsprop, one_cycle, GDNN_MOMENTUM, one_cycle_momenta),
    ROW(gdnn_muon, one_cycle, GDNN_MOMENTUM, one_cycle_momenta),
    ROW(gdnn_adam, one_cycle, GDNN_BETA1, one_cycle_momenta),
    ROW(gdnn_adagrad, one_cycle, GDNN_LEARNING_RATE, one_cycle_rates), /* which has no momentum */
    ROW(gdnn_sgd, short_cycle, GDNN_LEARNING_RATE, short_cycle_rates),
    ROW(gdnn_sgd, impatient, GDNN_LEARNING_RATE, impatient_rates),
    ROW(gdnn_sgd, patient, GDNN_LEARNING_RATE, patient_rates),
};

TEST_EACH(each_step_has_pytorchs_value, COUNT(rows)) {
    gdnn_optimizer *optimizer = make(rows[_i].rule);
    for (int64_t step = 0; step < rows[_i].steps; step++) {
        OK(rows[_i].schedule(optimizer, step));
        expect_setting(optimizer, rows[_i].key, rows[_i].values[step], step);
    }
    ck_assert_str_eq(gdnn_error_message(ctx), "");
}

TEST_EACH(the_last_rate_holds_past_the_end, 2) {
    gdnn_optimizer *sgd = make(gdnn_sgd);
    const int64_t step = _i ? INT64_MAX : STEPS;
    OK(warm_up(sgd, step));
    expect_setting(sgd, GDNN_LEARNING_RATE, 0.01, step);
    OK(one_cycle(sgd, step));
    expect_setting(sgd, GDNN_LEARNING_RATE, one_cycle_rates[STEPS - 1], step);
    OK(gdnn_schedule_exponential(sgd, step, RATE, 1));
    expect_setting(sgd, GDNN_LEARNING_RATE, RATE, step);
}

TEST(a_negative_metric_must_fall_too) {
    gdnn_optimizer *sgd = make(gdnn_sgd);
    OK(gdnn_schedule_plateau(sgd, -1, 0.5, 0) || gdnn_schedule_plateau(sgd, -2, 0.5, 0));
    expect_setting(sgd, GDNN_LEARNING_RATE, RATE, 1);
    OK(gdnn_schedule_plateau(sgd, -2, 0.5, 0));
    expect_setting(sgd, GDNN_LEARNING_RATE, RATE / 2, 2);
}

TEST(bad_arguments_are_refused_and_leave_the_rate) {
    gdnn_optimizer *sgd = make(gdnn_sgd);
    FAILS(gdnn_schedule_step(sgd, -1, 1, 1, 1), GDNN_INVALID_ARGUMENT, "step must be at least 0, got -1");
    FAILS(gdnn_schedule_step(sgd, 0, 1, 0, 1), GDNN_INVALID_ARGUMENT, "period");
    FAILS(gdnn_schedule_exponential(sgd, 0, NAN, 1), GDNN_INVALID_ARGUMENT, "first_rate");
    FAILS(gdnn_schedule_exponential(sgd, 0, 1, -1), GDNN_INVALID_ARGUMENT, "factor");
    FAILS(gdnn_schedule_exponential(sgd, 5000, 1, 2), GDNN_INVALID_ARGUMENT, "GDNN_LEARNING_RATE");
    FAILS(gdnn_schedule_cosine(sgd, 0, 1, 5, 6, 0), GDNN_INVALID_ARGUMENT, "total_steps must be at least 6");
    FAILS(gdnn_schedule_cosine(sgd, 0, 1, 5, -1, 0), GDNN_INVALID_ARGUMENT, "warm_up_steps");
    FAILS(gdnn_schedule_cosine(sgd, 0, 1, 5, 0, -1), GDNN_INVALID_ARGUMENT, "last_rate");
    FAILS(gdnn_schedule_one_cycle(sgd, 0, 1, 0), GDNN_INVALID_ARGUMENT, "total_steps");
    FAILS(gdnn_schedule_plateau(sgd, 1, 1, 0), GDNN_INVALID_ARGUMENT, "factor");
    FAILS(gdnn_schedule_plateau(sgd, 1, 0.5, -1), GDNN_INVALID_ARGUMENT, "patience");
    allocator.fail_at = allocator.calls; /* the momentum's first */
    FAILS(one_cycle(sgd, 0), GDNN_OUT_OF_MEMORY, "out of memory");
    expect_setting(sgd, GDNN_LEARNING_RATE, RATE, 0);
    for (int i = 0; i < COUNT(rows); i++)
        ck_assert_int_eq(rows[i].schedule(NULL, 0), GDNN_INVALID_ARGUMENT);
}
