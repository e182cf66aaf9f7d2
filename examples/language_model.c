/* Learns to predict the next byte of a text file, with an LSTM or a transformer, and then writes its own. */
#include "command_line.h"

#include <errno.h>
#include <gdnn.h>
#include <time.h>

#define BYTES 256
#define MOST_TEXT ((int64_t)1 << 30)

typedef struct options {
    const char *path, *prompt, *save;
    bool lstm;
    int64_t width, layers, heads, length, batch, steps, report, sample, threads, seed;
    double rate, temperature;
} options;

typedef struct text {
    uint8_t *bytes;
    int64_t size;
    bool has[BYTES];
} text;

typedef struct job {
    gdnn_context *ctx;
    text text;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_tensor *x, *next, *logits;
} job;

static options parse_options(int argc, char **argv) {
    options o = {.width = 128,
                 .layers = 2,
                 .heads = 4,
                 .length = 64,
                 .batch = 16,
                 .steps = 2000,
                 .rate = 3e-3,
                 .report = 100,
                 .sample = 400,
                 .temperature = 0.8,
                 .seed = 1};
    const char *model = "transformer";
    const flag flags[] = {
        {"model", "NAME", "transformer or lstm", .text = &model},
        {"width", "N", "features of each layer", .count = &o.width},
        {"layers", "N", "transformer blocks, or stacked LSTMs", .count = &o.layers},
        {"heads", "N", "of a transformer's attention", .count = &o.heads},
        {"length", "N", "bytes in a sequence", .count = &o.length},
        {"batch", "N", "sequences a step", .count = &o.batch},
        {"steps", "N", "of training", .count = &o.steps, .may_be_zero = true},
        {"rate", "X", "the peak learning rate", .real = &o.rate},
        {"report", "N", "steps between lines of progress", .count = &o.report},
        {"sample", "N", "bytes to write at the end", .count = &o.sample, .may_be_zero = true},
        {"prompt", "TEXT", "what the sample continues (a line break)", .text = &o.prompt},
        {"temperature", "X", "below 1 for safer choices", .real = &o.temperature},
        {"save", "FILE", "keeps the model, as safetensors", .text = &o.save},
        {"threads", "N", "0 for all that the process may use", .count = &o.threads, .may_be_zero = true},
        {"seed", "N", "of the weights and the sample", .count = &o.seed, .may_be_zero = true},
        {0},
    };
    const command c = {"language_model", "FILE", flags};
    o.path = parse_command(&c, argc, argv);
    o.lstm = !strcmp(model, "lstm");
    if (!o.lstm && strcmp(model, "transformer") != 0) refuse_flag(&c, "model", "transformer or lstm", model);
    if (!o.prompt || !*o.prompt) o.prompt = "\n";
    return o;
}

/* Returns NULL, or what is wrong. */
static const char *read_text(FILE *file, text *t) {
    for (int64_t room = 1 << 16; !feof(file); room *= 2) {
        if (room > MOST_TEXT) return "the text must be under 1 GiB";
        uint8_t *larger = realloc(t->bytes, (size_t)room);
        if (!larger) return strerror(ENOMEM);
        t->bytes = larger;
        t->size += (int64_t)fread(t->bytes + t->size, 1, (size_t)(room - t->size), file);
        if (ferror(file)) return strerror(errno);
    }
    for (int64_t i = 0; i < t->size; i++)
        t->has[t->bytes[i]] = true;
    return t->size ? NULL : "the file is empty";
}

static bool load_text(const char *path, text *t) {
    FILE *file = fopen(path, "rb");
    const char *problem = file ? read_text(file, t) : strerror(errno);
    if (problem) fprintf(stderr, "language_model: %s: %s\n", path, problem);
    if (file) fclose(file);
    return file && !problem;
}

/* x += attention(norm(x)), then x += feed(norm(x)) */
static gdnn_layer *transformer_block(gdnn_context *ctx, int64_t width, int64_t heads) {
    const gdnn_attention_options causal = {sizeof causal, .causal = 1};
    gdnn_layer *mix = gdnn_residual(ctx);
    gdnn_append(mix, gdnn_layer_norm(ctx, width, NULL));
    gdnn_append(mix, gdnn_attention(ctx, width, heads, &causal));

    gdnn_layer *feed = gdnn_residual(ctx);
    gdnn_append(feed, gdnn_layer_norm(ctx, width, NULL));
    gdnn_append(feed, gdnn_dense(ctx, width, 4 * width, NULL));
    gdnn_append(feed, gdnn_gelu(ctx));
    gdnn_append(feed, gdnn_dense(ctx, 4 * width, width, NULL));

    gdnn_layer *block = gdnn_sequential(ctx);
    gdnn_append(block, mix);
    gdnn_append(block, feed);
    return block;
}

/* From bytes, (batch, time), to the logits of each one's successor, (batch, time, BYTES). */
static gdnn_layer *create_model(gdnn_context *ctx, const options *o) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_embedding(ctx, BYTES, o->width, NULL));
    if (o->lstm) {
        const gdnn_recurrent_options stacked = {sizeof stacked, .layers = o->layers};
        gdnn_append(model, gdnn_lstm(ctx, o->width, o->width, &stacked));
    } else {
        gdnn_append(model, gdnn_learned_positions(ctx, o->length, o->width));
        for (int64_t i = 0; i < o->layers && !gdnn_error_status(ctx); i++)
            gdnn_append(model, transformer_block(ctx, o->width, o->heads));
        gdnn_append(model, gdnn_layer_norm(ctx, o->width, NULL));
    }
    gdnn_append(model, gdnn_dense(ctx, o->width, BYTES, NULL));
    return model;
}

/* The functions below return true on success, and leave the reason for a failure in the context. */

static bool build(job *j, const options *o) {
    gdnn_context *ctx = j->ctx;
    gdnn_context_set(ctx, GDNN_SEED, o->seed);
    gdnn_context_set(ctx, GDNN_THREADS, o->threads);
    j->model = create_model(ctx, o);
    j->net = gdnn_net_create(ctx, j->model);
    /* Truncated backpropagation: the LSTM remembers past its batch. */
    if (o->lstm) gdnn_net_set(j->net, GDNN_CARRY_STATE, 1);
    j->loss = gdnn_cross_entropy(ctx);
    gdnn_loss_set(j->loss, GDNN_CLASS_AXIS, -1);
    j->optimizer = gdnn_adamw(ctx, j->model, o->rate);
    j->x = gdnn_tensor_create(ctx, GDNN_U8, 2, (int64_t[]){o->batch, o->length});
    j->next = gdnn_tensor_create(ctx, GDNN_U8, 2, (int64_t[]){o->batch, o->length});
    j->logits = gdnn_tensor_empty(ctx);
    return !gdnn_error_status(ctx);
}

/* The rows start evenly spread over the text. Each reads on from step to step, and wraps around. */
static void fill_batch(job *j, const options *o, int64_t step) {
    uint8_t *x = gdnn_tensor_data(j->x), *next = gdnn_tensor_data(j->next);
    for (int64_t row = 0; row < o->batch; row++) {
        const int64_t first = row * j->text.size / o->batch + step * o->length;
        for (int64_t at = first; at < first + o->length; at++) {
            *x++ = j->text.bytes[at % j->text.size];
            *next++ = j->text.bytes[(at + 1) % j->text.size];
        }
    }
}

static double seconds_since(const struct timespec *start) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return difftime(now.tv_sec, start->tv_sec) + (double)(now.tv_nsec - start->tv_nsec) * 1e-9;
}

static bool train(job *j, const options *o) {
    int64_t weights;
    if (gdnn_weight_count(j->model, &weights)) return false;
    printf("%s of %" PRId64 " weights, on %" PRId64 " bytes\n", o->lstm ? "LSTM" : "transformer", weights,
           j->text.size);
    struct timespec start;
    clock_gettime(CLOCK_MONOTONIC, &start);
    double total = 0, loss;
    for (int64_t step = 0; step < o->steps; step++) {
        fill_batch(j, o, step);
        if (gdnn_schedule_cosine(j->optimizer, step, o->rate, o->steps, o->steps / 20, o->rate / 10) ||
            gdnn_train_step(j->net, j->loss, j->optimizer, j->x, j->next, &loss))
            return false;
        total += loss;
        if ((step + 1) % o->report && step + 1 < o->steps) continue;
        printf("step %5" PRId64 "  loss %.5f  %.1f s\n", step + 1, total / (double)(step % o->report + 1),
               seconds_since(&start));
        fflush(stdout);
        total = 0;
    }
    return !o->save || !gdnn_save(j->model, o->save, NULL);
}

/* Adding Gumbel noise and taking the largest draws from the softmax. Only bytes of the text take part. */
static uint8_t draw(const text *t, const float *logits, double temperature) {
    int best = 0;
    double highest = -INFINITY;
    for (int byte = 0; byte < BYTES; byte++) {
        const double score = logits[byte] - temperature * log(-log(drand48()));
        if (!t->has[byte] || score <= highest) continue;
        highest = score;
        best = byte;
    }
    return (uint8_t)best;
}

/* The LSTM is given each byte once, and carries its state. The transformer rereads the latest `length`. */
static bool continue_text(job *j, const options *o, uint8_t *bytes, int64_t size) {
    gdnn_tensor *window = gdnn_tensor_wrap_const(j->ctx, GDNN_U8, 1, &size, bytes);
    const int64_t end = size + o->sample;
    for (int64_t count = size; size < end; size++, count = o->lstm ? 1 : size) {
        if (!o->lstm && count > o->length) count = o->length;
        if (gdnn_tensor_rebind(window, 2, (int64_t[]){1, count}, bytes + size - count) ||
            gdnn_predict(j->net, window, j->logits))
            break;
        const float *logits = gdnn_tensor_data(j->logits);
        bytes[size] = draw(&j->text, logits + (count - 1) * BYTES, o->temperature);
        putchar(bytes[size]);
    }
    gdnn_tensor_free(window);
    return size == end;
}

static bool sample(job *j, const options *o) {
    if (!o->sample) return true;
    const int64_t given = (int64_t)strlen(o->prompt);
    gdnn_tensor *bytes = gdnn_tensor_create(j->ctx, GDNN_U8, 1, (int64_t[]){given + o->sample});
    if (!bytes) return false;
    memcpy(gdnn_tensor_data(bytes), o->prompt, (size_t)given);
    srand48(o->seed);
    fputs(o->prompt, stdout);
    const bool done =
        (!o->lstm || !gdnn_reset_state(j->net)) && continue_text(j, o, gdnn_tensor_data(bytes), given);
    putchar('\n');
    gdnn_tensor_free(bytes);
    return done;
}

int main(int argc, char **argv) {
    const options o = parse_options(argc, argv);
    job j = {.ctx = gdnn_context_create(NULL)};
    const bool loaded = load_text(o.path, &j.text);
    const bool done = loaded && build(&j, &o) && train(&j, &o) && sample(&j, &o);
    if (loaded && !done) fprintf(stderr, "language_model: %s\n", gdnn_error_message(j.ctx));

    free(j.text.bytes);
    gdnn_tensor_free(j.x);
    gdnn_tensor_free(j.next);
    gdnn_tensor_free(j.logits);
    gdnn_optimizer_free(j.optimizer);
    gdnn_loss_free(j.loss);
    gdnn_net_free(j.net);
    gdnn_layer_free(j.model);
    gdnn_context_free(j.ctx);
    return !done;
}
