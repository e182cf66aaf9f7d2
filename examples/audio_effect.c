/* A small GRU learns a distortion with memory from generated audio, then runs as an audio callback. */
#include <gdnn.h>

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define RATE 48000
#define HIDDEN 32
#define STREAMS 32 /* trained side by side */
#define CHUNK 256  /* samples that a gradient reaches back */
#define BLOCK 64
#define BLOCKS 15000 /* 20 seconds */

/* Plucked notes, and the circuit that they are played through. */
typedef struct stream {
    uint64_t random;
    double phase, pitch, level, charge, output;
    int samples_left;
} stream;

static double uniform(stream *s) {
    s->random = s->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(s->random >> 11) * 0x1p-53;
}

static double pluck(stream *s) {
    if (s->samples_left-- <= 0) {
        s->pitch = 80 * exp2(4 * uniform(s)) / RATE;
        s->level = 0.05 + 0.6 * uniform(s);
        s->samples_left = (int)(RATE * (0.02 + 0.1 * uniform(s)));
    }
    s->phase = fmod(s->phase + s->pitch, 1);
    s->level *= 0.9997;
    return s->level * (sin(2 * M_PI * s->phase) + 0.4 * sin(6 * M_PI * s->phase) + 0.1 * (uniform(s) - 0.5));
}

/* A clipper whose bias sags as loud notes charge a capacitor, followed by a tone filter. */
static double distort(stream *s, double x) {
    s->charge += 0.01 * (fabs(x) - s->charge);
    s->output += 0.3 * (0.7 * tanh(8 * x - 4 * s->charge) - s->output);
    return s->output;
}

static void generate(stream *s, int count, float *dry, float *wet) {
    for (int i = 0; i < count; i++) {
        dry[i] = (float)pluck(s);
        wet[i] = (float)distort(s, dry[i]);
    }
}

/* The error's energy over the target's, both after a filter that favours the treble, as hearing does. */
static int32_t error_to_signal(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                               const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    const double emphasis = 0.85;
    const float *got = gdnn_tensor_data(y), *wanted = gdnn_tensor_data(target);
    float *gradient = dy ? gdnn_tensor_data(dy) : NULL;
    const int64_t count = gdnn_tensor_count(y), length = gdnn_tensor_shape(y)[1];
    double energy = 1e-9, error = 0;
    for (int64_t i = 0; i < count; i++)
        if (i % length) energy += pow(wanted[i] - emphasis * wanted[i - 1], 2);
    for (int64_t i = 0; i < count; i++) {
        const double miss = i % length ? got[i] - wanted[i] - emphasis * (got[i - 1] - wanted[i - 1]) : 0;
        error += miss * miss;
        if (gradient) gradient[i] = (float)(2 * miss / energy);
        if (gradient && i) gradient[i - 1] -= (float)emphasis * gradient[i];
    }
    *value = error / energy;
    return 0;
}

/* Truncated backpropagation: the state runs on from chunk to chunk, and each gradient stops at its start. */
static bool train(gdnn_context *ctx, gdnn_layer *model, int64_t steps) {
    static float dry[STREAMS][CHUNK], wet[STREAMS][CHUNK];
    stream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = (stream){.random = (uint64_t)(i + 1) << 32};
    gdnn_net *net = gdnn_net_create(ctx, model);
    const gdnn_custom_loss_options options = {sizeof options, .evaluate = error_to_signal};
    gdnn_loss *loss = gdnn_custom_loss(ctx, &options);
    gdnn_optimizer *adam = gdnn_adam(ctx, model, 1e-2);
    gdnn_tensor *x = gdnn_tensor_wrap(ctx, GDNN_F32, 3, (int64_t[]){STREAMS, CHUNK, 1}, dry);
    gdnn_tensor *target = gdnn_tensor_wrap(ctx, GDNN_F32, 3, (int64_t[]){STREAMS, CHUNK, 1}, wet);

    bool failed = gdnn_net_set(net, GDNN_CARRY_STATE, 1) || gdnn_optimizer_set(adam, GDNN_CLIP_NORM, 1);
    for (int64_t step = 0; step < steps && !failed; step++) {
        double value;
        for (int i = 0; i < STREAMS; i++)
            generate(&streams[i], CHUNK, dry[i], wet[i]);
        failed = gdnn_schedule_cosine(adam, step, 2e-2, steps, steps / 20, 1e-4) ||
                 gdnn_train_step(net, loss, adam, x, target, &value);
        if (!failed && step % 250 == 0) printf("step %4d  loss %.5f\n", (int)step, value);
    }
    if (failed) fprintf(stderr, "audio_effect: %s\n", gdnn_error_message(ctx));
    gdnn_tensor_free(x);
    gdnn_tensor_free(target);
    gdnn_optimizer_free(adam);
    gdnn_loss_free(loss);
    gdnn_net_free(net);
    return !failed;
}

static void *allocate(void *count, size_t size, size_t alignment) {
    ++*(int64_t *)count;
    return aligned_alloc(alignment, size);
}

static void deallocate(void *count, void *block) {
    free(block);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report_times(double *times) {
    const double budget = 1e6 * BLOCK / RATE;
    double total = 0;
    for (int i = 0; i < BLOCKS; i++)
        total += times[i];
    qsort(times, BLOCKS, sizeof *times, by_size);
    printf("%.0f times faster than real time at %d kHz\n", budget * BLOCKS / total, RATE / 1000);
    printf("a block lasts %.0f us and takes %.1f us; 99.9%% take at most %.1f us, and the worst %.1f us\n",
           budget, times[BLOCKS / 2], times[BLOCKS - BLOCKS / 1000], times[BLOCKS - 1]);
}

/* Plays audio that training never heard. The one gdnn_predict() is all that an audio callback would do. */
static bool play(gdnn_net *net, gdnn_tensor *x, gdnn_tensor *y, const int64_t *allocations) {
    static double times[BLOCKS];
    const int64_t allocations_before = *allocations;
    stream s = {.random = 1};
    double error = 0, energy = 0;
    for (int block = 0; block < BLOCKS; block++) {
        float wet[BLOCK];
        generate(&s, BLOCK, gdnn_tensor_data(x), wet);
        const double start = microseconds();
        if (gdnn_predict(net, x, y)) return false;
        times[block] = microseconds() - start;
        const float *got = gdnn_tensor_data(y);
        for (int i = 0; i < BLOCK; i++) {
            error += pow(got[i] - wet[i], 2);
            energy += pow(wet[i], 2);
        }
    }
    printf("%d blocks of %d samples: error %.1f dB below the signal, %d allocations\n", BLOCKS, BLOCK,
           10 * log10(energy / error), (int)(*allocations - allocations_before));
    report_times(times);
    return true;
}

/* The audio thread gets a context of its own. With one thread, and memory reserved, a call on it neither
 * allocates, locks nor enters the kernel. */
static bool serve(gdnn_layer *model) {
    int64_t allocations = 0;
    const gdnn_context_options options = {sizeof options, allocate, deallocate, &allocations};
    gdnn_context *ctx = gdnn_context_create(&options);
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_tensor *x = gdnn_tensor_create(ctx, GDNN_F32, 3, (int64_t[]){1, BLOCK, 1});
    gdnn_tensor *y = gdnn_tensor_create(ctx, GDNN_F32, 3, (int64_t[]){1, BLOCK, 1});
    const bool failed = !y || gdnn_context_set(ctx, GDNN_THREADS, 1) ||
                        gdnn_net_set(net, GDNN_CARRY_STATE, 1) ||
                        gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){x}, GDNN_PREDICT_ONLY) ||
                        !play(net, x, y, &allocations);
    if (failed) fprintf(stderr, "audio_effect: %s\n", gdnn_error_message(ctx));
    gdnn_tensor_free(x);
    gdnn_tensor_free(y);
    gdnn_net_free(net);
    gdnn_context_free(ctx);
    return !failed;
}

int main(int argc, char **argv) {
    char *end = "";
    const int64_t steps = argc > 1 ? strtoll(argv[1], &end, 10) : 1500;
    if (argc > 2 || *end || steps < 1 || steps > INT32_MAX) {
        fprintf(stderr, "usage: audio_effect [STEPS]    of training (1500)\n");
        return 2;
    }
    gdnn_context *ctx = gdnn_context_create(NULL);
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_gru(ctx, 1, HIDDEN, NULL));
    gdnn_append(model, gdnn_dense(ctx, HIDDEN, 1, NULL));
    const bool done = train(ctx, model, steps) && serve(model);
    gdnn_layer_free(model);
    gdnn_context_free(ctx);
    return !done;
}
