#include "losses/loss.h"

#include "core/convert.h"
#include "core/float_mode.h"
#include "core/parallel.h"
#include "kernels/array.h"

#include <float.h>
#include <math.h>

gdnn_loss *gdnn_loss_create(gdnn_context *ctx, const gdnn_loss_kind *kind) {
    gdnn_loss *loss = ctx ? gdnn_new(ctx, sizeof *loss, "a loss") : NULL;
    if (!loss) return NULL;
    loss->ctx = gdnn_context_retain(ctx);
    loss->kind = kind;
    for (const gdnn_setting *setting = kind->settings; setting->key; setting++)
        loss->settings[setting->key - GDNN_REDUCTION] = setting->initial;
    return loss;
}

void gdnn_loss_free(gdnn_loss *loss) {
    if (!loss) return;
    gdnn_context *ctx = loss->ctx;
    if (loss->host.release) loss->host.release(loss->host.user);
    gdnn_deallocate(ctx, loss->class_weights);
    gdnn_deallocate(ctx, loss->converted.data);
    gdnn_deallocate(ctx, loss);
    gdnn_context_free(ctx);
}

gdnn_status gdnn_loss_set(gdnn_loss *loss, int32_t key, double value) {
    if (!loss) return GDNN_INVALID_ARGUMENT;
    const gdnn_setting *setting = gdnn_find_setting(loss->ctx, loss->kind->name, loss->kind->settings, key);
    if (!setting) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_number(loss->ctx, setting->name, setting->domain, value));
    loss->settings[key - GDNN_REDUCTION] = value;
    return GDNN_OK;
}

gdnn_status gdnn_loss_get(const gdnn_loss *loss, int32_t key, double *value) {
    if (!loss || !gdnn_find_setting(loss->ctx, loss->kind->name, loss->kind->settings, key))
        return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(loss->ctx, "value");
    *value = loss->settings[key - GDNN_REDUCTION];
    return GDNN_OK;
}

gdnn_status gdnn_check_example_weights(const gdnn_comparison *c) {
    if (!c->weights) return GDNN_OK;
    if (!c->shape->rank) return gdnn_mismatch(c->ctx, "y has no batch axis for the weights to follow");
    return gdnn_check_shaped(c->ctx, c->weights, "the weights", &(gdnn_shape){1, {c->shape->size[0]}});
}

void gdnn_spread_example_weights(const gdnn_comparison *c, int64_t terms, int64_t first, int64_t count,
                                 float *to) {
    const int64_t each = terms / c->weights->count;
    if (each == 1) {
        gdnn_load_floats(c->weights, first, count, to);
        return;
    }
    for (int64_t example = first / each, done = 0, run; done < count; example++, done += run) {
        float spare;
        run = gdnn_min((example + 1) * each - first, count) - done;
        gdnn_array_kernels(c->ctx->isa)
            ->fill(run, *gdnn_view_floats(c->weights, example, 1, &spare), to + done);
    }
}

gdnn_status gdnn_bad_label(gdnn_context *ctx, const gdnn_tensor *labels, int64_t at, int64_t classes) {
    return gdnn_invalid(ctx, "label %" PRId64 " at position %" PRId64 " is not among the %" PRId64 " classes",
                        gdnn_index_at(labels, at), at, classes);
}

gdnn_status gdnn_loss_check(const gdnn_comparison *c) {
    const gdnn_loss_kind *kind = c->loss->kind;
    if (kind->check && !c->target) return gdnn_null_handle(c->ctx, "the target");
    gdnn_status status = GDNN_OK;
    if (!gdnn_shape_count(c->shape))
        status = gdnn_mismatch(c->ctx, "y is empty: shape %s", gdnn_shape_text(c->shape).text);
    else if (kind->check)
        status = kind->check(c);
    if (status) gdnn_locate(c->ctx, "%s", kind->name);
    return status;
}

gdnn_status gdnn_loss_run(const gdnn_comparison *c, gdnn_score *score) {
    GDNN_TRY(c->loss->kind->evaluate(c, score));
    if (c->dy && !(fabs(score->value) <= FLT_MAX)) gdnn_fill(c->ctx, gdnn_shape_count(c->shape), NAN, c->dy);
    return GDNN_OK;
}

gdnn_status gdnn_loss_eval(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target, double *value,
                           gdnn_tensor *dy) {
    return gdnn_loss_eval_weighted(loss, y, target, NULL, value, dy);
}

gdnn_status gdnn_loss_eval_weighted(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target,
                                    const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    if (!loss) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(loss->ctx);
    gdnn_context *ctx = loss->ctx;
    GDNN_TRY(gdnn_check_reals(ctx, y, "y"));
    gdnn_comparison comparison = {ctx, loss, &y->shape, .target = target, .weights = weights};
    GDNN_TRY(gdnn_loss_check(&comparison));
    GDNN_TRY(gdnn_check_apart(ctx, dy, "dy", y, "y"));
    GDNN_TRY(gdnn_check_apart(ctx, dy, "dy", target, "the target"));
    GDNN_TRY(gdnn_check_apart(ctx, dy, "dy", weights, "the weights"));
    const bool converts = y->dtype != GDNN_F32 || (dy && !dy->owned && dy->dtype != GDNN_F32);
    if (converts)
        GDNN_TRY(gdnn_buffer_reserve(ctx, ctx, &loss->converted, gdnn_bytes(y->count, 2 * sizeof(float)), 0,
                                     "y and dy as F32"));
    if (dy) GDNN_TRY(gdnn_output_prepare(ctx, dy, "dy", GDNN_F32, &y->shape));

    float *spare = loss->converted.data;
    comparison.y = gdnn_view_floats(y, 0, y->count, spare);
    if (dy) comparison.dy = converts ? spare + y->count : gdnn_floats_of(dy);
    gdnn_score score;
    GDNN_TRY(gdnn_loss_run(&comparison, &score));
    if (value) *value = score.value;
    if (dy) gdnn_export(ctx, comparison.dy, dy);
    return GDNN_OK;
}
