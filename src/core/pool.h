/* A context's worker threads, and the scratch memory of each. */
#pragma once

#include "core/context.h"

/* Nanoseconds of work that repay handing half of it to a spinning worker. */
#define GDNN_WORTH_SHARING 3000

/* Does one of `parts` independent shares of a job. */
typedef void gdnn_task(const void *job, int32_t part, int32_t parts);

/* Runs a job on as many threads as pay, given the nanoseconds that one fast core would take, but in no more
 * than `most_parts`. The caller does part 0, and a worker keeps its part number from job to job, so that its
 * data stays in its cache. Results must not depend on the number of parts. Tasks may not nest. */
void gdnn_run_parts(gdnn_context *ctx, int64_t nanoseconds, int64_t most_parts, gdnn_task *task,
                    const void *job);

/* Makes room for the threads and for `scratch_bytes` on each. Until then, jobs run on the caller alone. */
gdnn_status gdnn_pool_reserve(gdnn_context *ctx, size_t scratch_bytes);

/* Starts the workers now, rather than when work first pays for them. Any that will not start are done
 * without. */
void gdnn_pool_start(gdnn_context *ctx);

gdnn_status gdnn_pool_resize(gdnn_context *ctx, int32_t threads);
void gdnn_pool_free(gdnn_context *ctx);

static inline void *gdnn_scratch(const gdnn_context *ctx, int32_t part) {
    return ctx->scratch + (size_t)part * ctx->scratch_bytes;
}
