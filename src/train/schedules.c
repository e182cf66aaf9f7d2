/* Learning rates as functions of the step, or of a metric. */
#include "core/scalar.h"
#include "optim/optimizer.h"

static gdnn_status check_least(gdnn_context *ctx, const char *name, int64_t value, int64_t least) {
    if (value >= least) return GDNN_OK;
    return gdnn_invalid(ctx, "%s must be at least %" PRId64 ", got %" PRId64, name, least, value);
}

static gdnn_status check_start(const gdnn_optimizer *optimizer, int64_t step, const char *rate_name,
                               double rate) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(check_least(optimizer->ctx, "step", step, 0));
    return gdnn_check_number(optimizer->ctx, rate_name, GDNN_NOT_NEGATIVE, rate);
}

/* Half a cosine, from `first` at a progress of 0 to `last` at 1 and beyond. */
static double anneal(double first, double last, double progress) {
    return progress >= 1 ? last : last + (first - last) / 2 * (1 + gdnn_cos_pi(progress));
}

gdnn_status gdnn_schedule_step(gdnn_optimizer *optimizer, int64_t step, double first_rate, int64_t period,
                               double factor) {
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(check_start(optimizer, step, "first_rate", first_rate));
    GDNN_TRY(check_least(optimizer->ctx, "period", period, 1));
    GDNN_TRY(gdnn_check_number(optimizer->ctx, "factor", GDNN_NOT_NEGATIVE, factor));
    return gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE, first_rate * gdnn_power(factor, step / period));
}

gdnn_status gdnn_schedule_exponential(gdnn_optimizer *optimizer, int64_t step, double first_rate,
                                      double factor) {
    return gdnn_schedule_step(optimizer, step, first_rate, 1, factor);
}

gdnn_status gdnn_schedule_cosine(gdnn_optimizer *optimizer, int64_t step, double peak_rate,
                                 int64_t total_steps, int64_t warm_up_steps, double last_rate) {
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(check_start(optimizer, step, "peak_rate", peak_rate));
    GDNN_TRY(check_least(optimizer->ctx, "warm_up_steps", warm_up_steps, 0));
    GDNN_TRY(check_least(optimizer->ctx, "total_steps", total_steps, gdnn_max(1, warm_up_steps)));
    GDNN_TRY(gdnn_check_number(optimizer->ctx, "last_rate", GDNN_NOT_NEGATIVE, last_rate));
    double rate = last_rate;
    if (step < warm_up_steps) /* the line starts above zero, so that the first step is not wasted */
        rate = peak_rate * ((double)step + 1) / ((double)warm_up_steps + 1);
    else if (step < total_steps)
        rate = anneal(peak_rate, last_rate,
                      (double)(step - warm_up_steps) / (double)(total_steps - warm_up_steps));
    return gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE, rate);
}

static bool has_key(const gdnn_optimizer *optimizer, int32_t key) {
    const gdnn_setting *setting = optimizer->kind->settings;
    while (setting->key && setting->key != key)
        setting++;
    return setting->key;
}

gdnn_status gdnn_schedule_one_cycle(gdnn_optimizer *optimizer, int64_t step, double peak_rate,
                                    int64_t total_steps) {
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(check_start(optimizer, step, "peak_rate", peak_rate));
    GDNN_TRY(check_least(optimizer->ctx, "total_steps", total_steps, 1));
    const double rising_share = 0.3, first_divisor = 25, last_divisor = 25e4;
    const double least_momentum = 0.85, most_momentum = 0.95;
    const double now = (double)step, turn = rising_share * (double)total_steps - 1,
                 last = (double)total_steps - 1;
    const bool rising = now <= turn;
    /* Both phases are measured from the peak. */
    const double progress = rising ? 1 - now / turn : (now - turn) / (last - turn);
    const int32_t key = has_key(optimizer, GDNN_MOMENTUM) ? GDNN_MOMENTUM : GDNN_BETA1;
    /* This comes first, since it may need memory and fail. */
    if (has_key(optimizer, key))
        GDNN_TRY(gdnn_optimizer_set(optimizer, key, anneal(least_momentum, most_momentum, progress)));
    return gdnn_optimizer_set(
        optimizer, GDNN_LEARNING_RATE,
        anneal(peak_rate, peak_rate / (rising ? first_divisor : last_divisor), progress));
}

gdnn_status gdnn_schedule_plateau(gdnn_optimizer *optimizer, double metric, double factor, int64_t patience) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_check_number(optimizer->ctx, "factor", GDNN_BELOW_ONE, factor));
    GDNN_TRY(check_least(optimizer->ctx, "patience", patience, 0));
    const double best = gdnn_optimizer_setting(optimizer, GDNN_PLATEAU_BEST);
    const double calls = gdnn_optimizer_setting(optimizer, GDNN_PLATEAU_COUNT) + 1;
    if (metric < best - 1e-4 * fabs(best))
        GDNN_TRY(gdnn_optimizer_set(optimizer, GDNN_PLATEAU_BEST, fmax(metric, -FLT_MAX)));
    else if (calls <= (double)patience)
        return gdnn_optimizer_set(optimizer, GDNN_PLATEAU_COUNT, calls);
    else
        GDNN_TRY(gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE,
                                    gdnn_optimizer_setting(optimizer, GDNN_LEARNING_RATE) * factor));
    return gdnn_optimizer_set(optimizer, GDNN_PLATEAU_COUNT, 0);
}
