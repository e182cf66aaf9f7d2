/* The order in which examples are drawn. Change it only through gdnn_batches_set(). */
#pragma once

#include "core/context.h"

struct gdnn_batches {
    gdnn_context *ctx;
    int64_t example_count, batch_size;
    int64_t position, seed, shuffle, drop_last;
    int32_t rank, rank_count;
    int64_t ordered_epoch; /* that `order` is for, or -1 */
    gdnn_range current;    /* within `order`; empty until a batch is drawn */
    int64_t order[];
};
