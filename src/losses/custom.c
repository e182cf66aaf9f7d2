/* A loss that the host computes. */
#include "core/lent.h"
#include "kernels/array.h"
#include "losses/loss.h"

static gdnn_status evaluate(const gdnn_comparison *c, gdnn_score *score) {
    const gdnn_custom_loss_options *host = &c->loss->host;
    const gdnn_tensor y = gdnn_lent_tensor(c->ctx, c->shape, c->y, true);
    gdnn_tensor dy = gdnn_lent_tensor(c->ctx, c->shape, c->dy, false);
    double value = 0;
    const gdnn_float_mode mode = gdnn_before_callback(c->ctx);
    const int32_t result = host->evaluate(host->user, &y, c->target, c->weights, &value, c->dy ? &dy : NULL);
    gdnn_after_callback(c->ctx, mode);
    if (result)
        return gdnn_fail(c->ctx, GDNN_CALLBACK_FAILED, "%s: evaluate returned %" PRId32, c->loss->kind->name,
                         result);
    const double scale = gdnn_loss_setting(c->loss, GDNN_LOSS_SCALE);
    *score = (gdnn_score){value * scale, (double)y.count}; /* it is taken for a mean over y */
    if (c->dy && scale != 1) gdnn_array_kernels(c->ctx->isa)->scale(y.count, c->dy, (float)scale, 0, c->dy);
    return GDNN_OK;
}

static const gdnn_setting settings[] = {GDNN_SETTING(GDNN_LOSS_SCALE, GDNN_ANY_FINITE, 1), {0}};

static const gdnn_loss_kind custom = {"custom loss", settings, NULL, evaluate};

gdnn_loss *gdnn_custom_loss(gdnn_context *ctx, const gdnn_custom_loss_options *options) {
    if (!ctx) return NULL;
    gdnn_custom_loss_options host = {0};
    if (gdnn_read_options(ctx, custom.name, options, &host, sizeof host)) return gdnn_no_handle(ctx);
    if (!host.evaluate) {
        gdnn_null_pointer(ctx, "custom loss: evaluate");
        return gdnn_no_handle(ctx);
    }
    gdnn_loss *loss = gdnn_loss_create(ctx, &custom);
    if (loss) loss->host = host;
    return loss;
}
