#include "optim/exchange.h"

#include "core/error.h"
#include "core/lent.h"
#include "core/parallel.h"
#include "kernels/array.h"

gdnn_status gdnn_all_reduce(gdnn_context *ctx, const gdnn_distribute_options *host, int64_t count,
                            float *data) {
    gdnn_tensor values = gdnn_lent_tensor(ctx, &(gdnn_shape){1, {count}}, data, false);
    const gdnn_float_mode before = gdnn_before_callback(ctx);
    const int32_t result = host->all_reduce(host->user, &values);
    gdnn_after_callback(ctx, before);
    if (!result) return GDNN_OK;
    return gdnn_fail(ctx, GDNN_CALLBACK_FAILED, "the all-reduce callback returned %" PRId32, result);
}

typedef struct packing {
    gdnn_isa isa;
    gdnn_stretch stretch;
} packing;

static void pack_range(const void *job, gdnn_range range, int32_t part) {
    const packing *p = job;
    gdnn_array_kernels(p->isa)->scale(gdnn_length(range), p->stretch.from + range.first, p->stretch.share, 0,
                                      p->stretch.to + range.first);
}

typedef struct cursor {
    const gdnn_stretch *stretch, *end;
    int64_t done; /* of that stretch */
} cursor;

/* Fills or empties the bucket once, and returns how many floats that moved. */
static int64_t move(gdnn_context *ctx, float *bucket, int64_t room, cursor *at, bool filling) {
    int64_t moved = 0;
    while (at->stretch < at->end && moved < room) {
        const gdnn_stretch *s = at->stretch;
        const int64_t count = gdnn_min(s->count - at->done, room - moved);
        float *place = bucket + moved;
        if (!filling)
            gdnn_copy(ctx, count, place, s->to + at->done);
        else if (!s->from)
            gdnn_fill(ctx, count, 0, place);
        else
            gdnn_for(ctx, count, GDNN_LINE, gdnn_pass_time(count, 2), pack_range,
                     &(packing){ctx->isa, {s->from + at->done, place, .share = s->share}});
        moved += count;
        at->done += count;
        if (at->done == s->count) *at = (cursor){s + 1, at->end, 0};
    }
    return moved;
}

gdnn_status gdnn_sum_stretches(gdnn_context *ctx, const gdnn_distribute_options *host, float *bucket,
                               const gdnn_stretch *first, const gdnn_stretch *end) {
    cursor filled = {first, end, 0}, emptied = filled;
    for (int64_t count; (count = move(ctx, bucket, host->bucket_size, &filled, true));) {
        GDNN_TRY(gdnn_all_reduce(ctx, host, count, bucket));
        move(ctx, bucket, host->bucket_size, &emptied, false);
    }
    return GDNN_OK;
}

/* A broadcast is a sum to which the other ranks bring zeros. Words cross in pieces that a float holds. */
gdnn_status gdnn_broadcast_words(gdnn_context *ctx, const gdnn_distribute_options *host,
                                 uint64_t words[GDNN_GROUP_WORDS]) {
    enum { PIECES = 4 * GDNN_GROUP_WORDS };
    float pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = host->rank ? 0 : (float)(uint16_t)(words[i / 4] >> i % 4 * 16);
    GDNN_TRY(gdnn_all_reduce(ctx, host, PIECES, pieces));
    for (int i = PIECES - 1; i >= 0; i--)
        words[i / 4] = words[i / 4] << 16 | (uint16_t)pieces[i];
    return GDNN_OK;
}
