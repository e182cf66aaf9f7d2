#include "hard/fault.h"

#include "core/random.h"
#include "core/tensor.h"

#include <errno.h>
#include <stdlib.h>

#ifdef GDNN_WITH_IO
#include <jansson.h>
#endif

static struct {
    resource failing;
    int error;
    int64_t turn; /* the use that fails first, or -1 */
    bool lasting;
} plan;

static struct progress {
    bool in_call, struck;
    int64_t uses, blocks;
    int errors;
    uint64_t bits;
} now;

/* A lasting failure ends once a call has met it twice. */
bool strikes(resource used) {
    if (!now.in_call || used != plan.failing || plan.turn < 0) return false;
    const int64_t use = now.uses++;
    if (plan.lasting ? use < plan.turn || now.errors == 2 : use != plan.turn) return false;
    errno = plan.error;
    return now.struck = true;
}

void broken(const char *file, int line, const char *what) {
    ck_abort_msg("%s:%d: %s, after a %s failure of use %lld: %s", file, line, what,
                 plan.lasting ? "lasting" : "single", (long long)plan.turn, gdnn_error_message(ctx));
}

void begin_call(void) {
    gdnn_error_clear(ctx);
    now.in_call = true;
    now.struck = false;
}

bool end_call(gdnn_status status, const char *call) {
    now.in_call = false;
    if (!status) return false;
    const bool of_memory = plan.failing == MEMORY;
    const bool clean = now.struck && plan.failing != THREADS &&
                       status == (of_memory ? GDNN_OUT_OF_MEMORY : GDNN_IO_ERROR) &&
                       strstr(gdnn_error_message(ctx), of_memory ? "out of memory" : "cannot be");
    if (!clean) broken(__FILE__, __LINE__, call);
    now.errors++;
    return true;
}

void witness(const gdnn_tensor *tensor) {
    const uint8_t *bytes = tensor->memory.data;
    for (size_t i = 0; i < (size_t)tensor->count * gdnn_dtype_size(tensor->dtype); i++)
        now.bits = gdnn_random_bits(now.bits, bytes[i]);
}

static void *allocate(void *user, size_t size, size_t alignment) {
    if (strikes(MEMORY)) return NULL;
    now.blocks++;
    return aligned_alloc(alignment, size);
}

static void deallocate(void *user, void *block) {
    now.blocks--;
    free(block);
}

#ifdef GDNN_WITH_IO
static void *allocate_json(size_t size) {
    if (strikes(MEMORY)) return NULL;
    now.blocks++;
    return malloc(size);
}

static void free_json(void *block) {
    deallocate(NULL, block);
}
#endif

static struct progress play(script *run, int row) {
    gdnn_context *harness = ctx;
    now = (struct progress){0};
    ctx = gdnn_context_create(
        &(gdnn_context_options){sizeof(gdnn_context_options), allocate, deallocate, NULL});
    HOLDS(!gdnn_context_set(ctx, GDNN_THREADS, 1) &&
          !gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    run(row);
    gdnn_context_free(ctx);
    ctx = harness;
    HOLDS(!now.blocks);
    return now;
}

void fail_in_turn(script *run, int row, resource failing, int error, int least) {
#ifdef GDNN_WITH_IO
    json_set_alloc_funcs(allocate_json, free_json);
#endif
    plan.failing = failing;
    plan.error = error;
    plan.turn = -1;
    const uint64_t expected = play(run, row).bits;
    ck_assert(expected);
    for (int lasting = 0; lasting <= (error != EINTR);
         lasting++) { /* endless signals would never let it end */
        plan.lasting = lasting;
        for (plan.turn = 0;; plan.turn++) {
            const struct progress played = play(run, row);
            HOLDS(played.bits == expected);
            if (played.uses <= plan.turn) break;
        }
        ck_assert_int_ge(plan.turn, least);
    }
#ifdef GDNN_WITH_IO
    json_set_alloc_funcs(malloc, free);
#endif
}
