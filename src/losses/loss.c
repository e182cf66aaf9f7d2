#include "losses/loss.h"

#include "core/convert.h"
#include "core/float_mode.h"
#include "core/parallel.h"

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

gdnn_status gdnn_loss_check(const gdnn_comparison *c) {
    if (!c->target) return gdnn_null_handle(c->ctx, "the target");
    gdnn_status status = gdnn_shape_count(c->shape)
                             ? c->loss->kind->check(c)
                             : gdnn_mismatch(c->ctx, "y is empty: shape %s", gdnn_shape_text(c->shape).text);
    if (status) gdnn_locate(c->ctx, "%s", c->loss->kind->name);
    return status;
}

gdnn_status gdnn_loss_run(const gdnn_comparison *c, double *value) {
    double result = c->loss->kind->evaluate(c);
    if (c->dy && !(fabs(result) <= FLT_MAX)) gdnn_fill(c->ctx, gdnn_shape_count(c->shape), NAN, c->dy);
    if (value) *value = result;
    return GDNN_OK;
}

gdnn_status gdnn_loss_eval(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target, double *value,
                           gdnn_tensor *dy) {
    if (!loss) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(loss->ctx);
    gdnn_context *ctx = loss->ctx;
    GDNN_TRY(gdnn_check_reals(ctx, y, "y"));
    gdnn_comparison comparison = {ctx, loss, &y->shape, .target = target};
    GDNN_TRY(gdnn_loss_check(&comparison));
    GDNN_TRY(gdnn_check_apart(ctx, dy, "dy", y, "y"));
    GDNN_TRY(gdnn_check_apart(ctx, dy, "dy", target, "the target"));
    const bool converts = y->dtype != GDNN_F32 || (dy && !dy->owned && dy->dtype != GDNN_F32);
    if (converts)
        GDNN_TRY(gdnn_buffer_reserve(ctx, ctx, &loss->converted, gdnn_bytes(y->count, 2 * sizeof(float)), 0,
                                     "y and dy as F32"));
    if (dy) GDNN_TRY(gdnn_output_prepare(ctx, dy, "dy", GDNN_F32, &y->shape));

    float *spare = loss->converted.data;
    comparison.y = gdnn_view_floats(y, 0, y->count, spare);
    if (dy) comparison.dy = converts ? spare + y->count : gdnn_floats_of(dy);
    GDNN_TRY(gdnn_loss_run(&comparison, value));
    if (dy) gdnn_export(ctx, comparison.dy, dy);
    return GDNN_OK;
}
