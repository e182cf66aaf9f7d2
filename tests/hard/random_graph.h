/* What the properties of random models share. Each seed is a test of its own, so that even a crash names it.
 * TEST_CASES sets how many there are, and TEST_SEED the first. With TEST_CASES=1 the model is printed before
 * it runs. The handles made here are freed when the test ends. */
#pragma once

#include "hard/random_model.h"

#define USUAL_SEEDS 250

/* Runs the body once for each `seed`. */
#define PROPERTY(name)                           \
    static void name##_for(uint64_t seed);       \
    TEST_EACH(name, seed_count()) {              \
        name##_for(first_seed() + (uint64_t)_i); \
    }                                            \
    static void name##_for(uint64_t seed)
int seed_count(void);
uint64_t first_seed(void);

/* Prints the seed and the model, and ends the test. */
__attribute__((noreturn, format(printf, 1, 2))) void refute(const char *format, ...);

/* The call succeeds in the context of the subject `s`. */
#define MUST(s, call) ((call) ? refute("%s: %s", #call, gdnn_error_message((s)->context)) : (void)0)

/* Where a model runs. Zeros stand for the best kernels, one thread and float32. */
typedef struct setup {
    int64_t kernels, threads, precision;
} setup;

bool can_run(setup where);

/* In bfloat16 for a third of the seeds, if the CPU has it. */
setup either_precision(uint64_t seed);

/* A model and a net, in a context of their own. */
typedef struct subject {
    gdnn_context *context;
    const random_model *model;
    gdnn_layer *layer;
    gdnn_net *net;
} subject;

subject make_subject(recipe r, setup where);

/* The inputs of a pass, and the gradients of its outputs. */
typedef struct batch {
    gdnn_tensor *x[GDNN_MAX_PORTS], *dy[GDNN_MAX_PORTS];
    bool wants_dx[GDNN_MAX_PORTS];
} batch;

/* Some outputs may have no gradient, and some inputs' gradients may not be wanted. */
batch draw_batch(const random_model *model, int64_t rows);

#define READ_ONLY(tensors) ((const gdnn_tensor *const *)(tensors))

/* Results, under names, to be compared with those of another run. */
typedef struct record {
    struct result {
        char name[GDNN_MAX_NAME + 32];
        const gdnn_tensor *values;
        struct result *next;
    } * first, *last;
} record;

/* Returns `values`, which a call may have yet to fill in. */
__attribute__((format(printf, 3, 4))) gdnn_tensor *note(record *r, gdnn_tensor *values, const char *format,
                                                        ...);

enum { PREDICTING = -1 };

/* Notes the outputs of a forward with these flags, or of a prediction. */
void note_outputs(record *r, const subject *s, const batch *b, int32_t flags);

/* Runs a backward, and notes the gradients that it alone gave. */
void note_gradients(record *r, const subject *s, const batch *b);

/* Notes each parameter and buffer. */
void note_weights(record *r, const subject *s);

/* Finite floats with the same bits, but for the sign of zero if `any_zero` is set. */
void expect_same(const record *actual, const record *expected, bool any_zero, const char *what);
