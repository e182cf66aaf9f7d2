/* "lstm", or CELL:INPUTS:HIDDEN:TIME:BATCH such as "gru:32:64:100:1", as in peers/time_recurrent.py. */
#include "workloads.h"

#include <stdlib.h>
#include <string.h>

#define CLASSES 10

static const struct {
    const char *prefix;
    gdnn_layer *(*create)(gdnn_context *, int64_t, int64_t, const gdnn_recurrent_options *);
} cells[] = {{"rnn:", gdnn_rnn}, {"lstm:", gdnn_lstm}, {"gru:", gdnn_gru}};

enum { INPUTS, HIDDEN, TIME, BATCH, SIZES };

bool create_recurrent(gdnn_context *ctx, const char *name, workload *work) {
    if (!strcmp(name, "lstm")) name = "lstm:32:128:64:32";
    for (size_t i = 0; i < sizeof cells / sizeof *cells; i++) {
        if (strncmp(name, cells[i].prefix, strlen(cells[i].prefix)) != 0) continue;
        int64_t size[SIZES] = {0};
        char *rest = strchr(name, ':');
        for (int s = 0; s < SIZES && *rest == ':'; s++)
            size[s] = strtoll(rest + 1, &rest, 10);
        if (*rest || !size[BATCH]) return false;
        gdnn_append(work->model, cells[i].create(ctx, size[INPUTS], size[HIDDEN], NULL));
        gdnn_append(work->model, gdnn_last_step(ctx));
        gdnn_append(work->model, gdnn_dense(ctx, size[HIDDEN], CLASSES, NULL));
        work->loss = gdnn_cross_entropy(ctx);
        work->inputs = normal_pool(ctx, 4, (int64_t[]){POOL, size[BATCH], size[TIME], size[INPUTS]});
        work->targets = index_pool(ctx, CLASSES, 2, (int64_t[]){POOL, size[BATCH]});
        add_optimizer(ctx, "adam", work);
        return true;
    }
    return false;
}
