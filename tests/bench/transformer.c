/* "transformer", or one of another size: transformer:WIDTH:HEADS:LENGTH:BATCH. With "attention" in place of
 * the first word, one causal attention layer alone, under a squared error. */
#include "workloads.h"

#include <stdlib.h>
#include <string.h>

#define TOKENS 256
#define BLOCKS 2

typedef struct sizes {
    int64_t width, heads, length, batch;
} sizes;

static bool parse(const char *name, const char *family, sizes *s) {
    if (strncmp(name, family, strlen(family)) != 0) return false;
    char *rest = (char *)name + strlen(family);
    *s = (sizes){128, 4, 64, 16};
    int64_t *fields[] = {&s->width, &s->heads, &s->length, &s->batch};
    for (int i = 0; i < 4 && *rest == ':'; i++)
        *fields[i] = strtoll(rest + 1, &rest, 10);
    return !*rest;
}

static gdnn_layer *causal_attention(gdnn_context *ctx, const sizes *s) {
    return gdnn_attention(ctx, s->width, s->heads,
                          &(gdnn_attention_options){sizeof(gdnn_attention_options), .causal = 1});
}

static void append_block(gdnn_context *ctx, gdnn_layer *model, const sizes *s) {
    gdnn_layer *mix = gdnn_residual(ctx), *feed = gdnn_residual(ctx);
    gdnn_append(mix, gdnn_layer_norm(ctx, s->width, NULL));
    gdnn_append(mix, causal_attention(ctx, s));
    gdnn_append(model, mix);
    gdnn_append(feed, gdnn_layer_norm(ctx, s->width, NULL));
    gdnn_append(feed, gdnn_dense(ctx, s->width, 4 * s->width, NULL));
    gdnn_append(feed, gdnn_gelu(ctx));
    gdnn_append(feed, gdnn_dense(ctx, 4 * s->width, s->width, NULL));
    gdnn_append(model, feed);
}

bool create_transformer(gdnn_context *ctx, const char *name, workload *work) {
    sizes s;
    if (parse(name, "transformer", &s)) {
        gdnn_append(work->model, gdnn_embedding(ctx, TOKENS, s.width, NULL));
        for (int i = 0; i < BLOCKS; i++)
            append_block(ctx, work->model, &s);
        gdnn_append(work->model, gdnn_layer_norm(ctx, s.width, NULL));
        gdnn_append(work->model, gdnn_dense(ctx, s.width, TOKENS, NULL));
        gdnn_append(work->model, gdnn_flatten(ctx, 0, 1));
        work->loss = gdnn_cross_entropy(ctx);
        work->inputs = index_pool(ctx, TOKENS, 3, (int64_t[]){POOL, s.batch, s.length});
        work->targets = index_pool(ctx, TOKENS, 2, (int64_t[]){POOL, s.batch * s.length});
    } else if (parse(name, "attention", &s)) {
        gdnn_append(work->model, causal_attention(ctx, &s));
        work->loss = gdnn_mse(ctx);
        work->inputs = normal_pool(ctx, 4, (int64_t[]){POOL, s.batch, s.length, s.width});
        work->targets = normal_pool(ctx, 4, (int64_t[]){POOL, s.batch, s.length, s.width});
    } else {
        return false;
    }
    add_optimizer(ctx, "adamw", work);
    return true;
}
