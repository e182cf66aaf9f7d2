/* Retrains a model of sales while eight threads keep predicting with it.
 *
 * The trainer has a model of its own, and publishes clones that nothing ever writes. Each serving thread has
 * a context and a net, and moves to the latest clone between requests. A net holds a reference to its model,
 * so an old clone lasts until the last thread has left it.
 */
#include <gdnn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOPS = 30, PRODUCTS = 200, NUMBERS = 2, WIDTH = 8, HIDDEN = 64, INPUTS = 3 };
enum { SERVERS = 8, REQUESTS_PER_ROUND = 200, BATCH = 128, RELEASES = 20, STEPS_PER_RELEASE = 150 };

static gdnn_layer *make_model(gdnn_context *ctx) {
    gdnn_layer *model = gdnn_graph(ctx, "shop, product, numbers", "sales");
    gdnn_connect(model, "shops", gdnn_embedding(ctx, SHOPS, WIDTH, NULL), "shop");
    gdnn_connect(model, "products", gdnn_embedding(ctx, PRODUCTS, WIDTH, NULL), "product");
    gdnn_connect(model, "features", gdnn_concatenate(ctx, 1), "shops, products, numbers");
    gdnn_connect(model, "hidden", gdnn_dense(ctx, 2 * WIDTH + NUMBERS, HIDDEN, NULL), "features");
    gdnn_connect(model, "active", gdnn_relu(ctx), "hidden");
    gdnn_connect(model, "sales", gdnn_dense(ctx, HIDDEN, 1, NULL), "active");
    return model;
}

/* Rows of data, and the tensors over them. */

typedef struct rows {
    int count;
    int32_t shop[BATCH], product[BATCH];
    float numbers[BATCH][NUMBERS], sales[BATCH];
    gdnn_tensor *inputs[INPUTS], *target;
    unsigned short random[3];
} rows;

#define INPUTS_OF(r) ((const gdnn_tensor *const *)(r)->inputs)

static void wrap_rows(gdnn_context *ctx, rows *r, int count, int seed) {
    r->count = count;
    r->random[2] = (unsigned short)seed;
    r->inputs[0] = gdnn_tensor_wrap(ctx, GDNN_I32, 1, (int64_t[]){count}, r->shop);
    r->inputs[1] = gdnn_tensor_wrap(ctx, GDNN_I32, 1, (int64_t[]){count}, r->product);
    r->inputs[2] = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){count, NUMBERS}, r->numbers);
    r->target = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){count, 1}, r->sales);
}

static void free_rows(rows *r) {
    for (int i = 0; i < INPUTS; i++)
        gdnn_tensor_free(r->inputs[i]);
    gdnn_tensor_free(r->target);
}

static int pick(rows *r, int limit) {
    return (int)(erand48(r->random) * limit);
}

/* Stands in for the host's data. Each shop has its level of sales, and each product its response to price. */
static void draw_rows(rows *r) {
    for (int i = 0; i < r->count; i++) {
        const int shop = r->shop[i] = pick(r, SHOPS), product = r->product[i] = pick(r, PRODUCTS);
        const float price = r->numbers[i][0] = (float)pick(r, 200) / 100 - 1;
        const float weather = r->numbers[i][1] = (float)pick(r, 200) / 100 - 1;
        r->sales[i] = sinf((float)shop) + cosf((float)product) * price + weather / 2;
    }
}

/* What real data is like now and then. */
typedef enum flaw { NAN_NUMBER, UNKNOWN_PRODUCT } flaw;

static void spoil_a_row(rows *r, flaw f) {
    if (f == NAN_NUMBER) r->numbers[pick(r, r->count)][0] = NAN;
    if (f == UNKNOWN_PRODUCT) r->product[pick(r, r->count)] = PRODUCTS;
}

/* All that the threads share. */

static struct {
    pthread_mutex_t lock; /* keeps `model` from being freed between reading and retaining it */
    gdnn_layer *model;
    atomic_int release;
    atomic_bool closing;
} shelf = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool publish(gdnn_context *ctx, gdnn_layer *model) {
    gdnn_layer *clone = gdnn_clone(ctx, model);
    if (!clone) return false;
    pthread_mutex_lock(&shelf.lock);
    gdnn_layer *old = shelf.model;
    shelf.model = clone;
    shelf.release++;
    pthread_mutex_unlock(&shelf.lock);
    gdnn_layer_free(old);
    return true;
}

/* Serving. Here and below, true means success, and a failure leaves its reason in the context. */

typedef struct server {
    pthread_t thread;
    int number, release;
    gdnn_context *ctx;
    gdnn_net *net;
    rows request;
    gdnn_tensor *answer;
    long answered, refused, swaps;
    double error; /* mean square, in the latest round */
    bool failed;
} server;

static bool move_to_latest(server *s) {
    if (s->release == shelf.release) return true;
    pthread_mutex_lock(&shelf.lock);
    gdnn_layer *model = gdnn_layer_retain(shelf.model);
    s->release = shelf.release;
    pthread_mutex_unlock(&shelf.lock);
    gdnn_net_free(s->net);
    s->net = gdnn_net_create(s->ctx, model);
    gdnn_layer_free(model);
    s->swaps++;
    return s->net;
}

/* gdnn refuses an index that is out of range. NaN passes through a net, so it shows in the answer. */
static bool answer(server *s, float *sales) {
    const bool predicted = !gdnn_predict_many(s->net, INPUTS, INPUTS_OF(&s->request), 1, &s->answer);
    *sales = predicted ? *(float *)gdnn_tensor_data(s->answer) : NAN;
    return isfinite(*sales);
}

static bool serve_round(server *s) {
    float sales;
    s->error = 0;
    for (int i = 0; i < REQUESTS_PER_ROUND; i++, s->answered++) {
        draw_rows(&s->request);
        if (!move_to_latest(s) || !answer(s, &sales)) return false;
        s->error += pow(sales - s->request.sales[0], 2) / REQUESTS_PER_ROUND;
    }
    for (flaw f = NAN_NUMBER; f <= UNKNOWN_PRODUCT; f++) {
        draw_rows(&s->request);
        spoil_a_row(&s->request, f);
        s->refused += !answer(s, &sales);
    }
    return true;
}

static void *serve(void *argument) {
    server *s = argument;
    s->ctx = gdnn_context_create(NULL);
    gdnn_context_set(s->ctx, GDNN_THREADS, 1);
    wrap_rows(s->ctx, &s->request, 1, s->number);
    s->answer = gdnn_tensor_empty(s->ctx);
    for (bool last = false; !last && !s->failed;) {
        last = shelf.closing;
        s->failed = !serve_round(s);
    }
    if (s->failed) fprintf(stderr, "serve: thread %d: %s\n", s->number, gdnn_error_message(s->ctx));
    gdnn_tensor_free(s->answer);
    free_rows(&s->request);
    gdnn_net_free(s->net);
    gdnn_context_free(s->ctx);
    return NULL;
}

/* Training. */

typedef struct trainer {
    gdnn_context *ctx;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *mse;
    gdnn_optimizer *adagrad; /* its step costs only the embeddings' rows that the batch touched */
    rows batch;
    gdnn_tensor *before, *after;
} trainer;

static bool set_up(trainer *t) {
    gdnn_context *ctx = t->ctx = gdnn_context_create(NULL);
    gdnn_context_set(ctx, GDNN_THREADS, 1);
    t->model = make_model(ctx);
    t->net = gdnn_net_create(ctx, t->model);
    t->mse = gdnn_mse(ctx);
    t->adagrad = gdnn_adagrad(ctx, t->model, 0.1);
    wrap_rows(ctx, &t->batch, BATCH, 0);
    t->before = gdnn_tensor_empty(ctx);
    t->after = gdnn_tensor_empty(ctx);
    return !gdnn_error_status(ctx);
}

static void tear_down(trainer *t) {
    gdnn_tensor_free(t->before);
    gdnn_tensor_free(t->after);
    free_rows(&t->batch);
    gdnn_optimizer_free(t->adagrad);
    gdnn_loss_free(t->mse);
    gdnn_net_free(t->net);
    gdnn_layer_free(t->model);
    gdnn_context_free(t->ctx);
}

static gdnn_status step(trainer *t, double *loss) {
    return gdnn_train_step_many(t->net, t->mse, t->adagrad, INPUTS, INPUTS_OF(&t->batch), t->batch.target,
                                NULL, loss);
}

/* A host need only skip a batch that is refused. The weights are compared here to show that it is safe to. */
static bool offer_bad_batch(trainer *t, flaw f) {
    draw_rows(&t->batch);
    spoil_a_row(&t->batch, f);
    if (gdnn_read_flat_parameters(t->model, t->before)) return false;
    if (step(t, NULL)) printf("  refused: %s\n", gdnn_error_message(t->ctx));
    if (gdnn_read_flat_parameters(t->model, t->after)) return false;
    const size_t bytes = (size_t)gdnn_tensor_count(t->after) * sizeof(float);
    const bool changed = memcmp(gdnn_tensor_data(t->before), gdnn_tensor_data(t->after), bytes);
    puts(changed ? "  weights CHANGED" : "  weights intact");
    return true;
}

static bool retrain(trainer *t) {
    for (int release = 1; release <= RELEASES; release++) {
        double loss = 0;
        for (int i = 0; i < STEPS_PER_RELEASE; i++) {
            draw_rows(&t->batch);
            if (step(t, &loss)) return false;
        }
        if (!publish(t->ctx, t->model)) return false;
        if (release == 1 || release % 5 == 0) printf("release %2d  loss %.4f\n", release, loss);
        if (release == 5 && !offer_bad_batch(t, NAN_NUMBER)) return false;
        if (release == 10 && !offer_bad_batch(t, UNKNOWN_PRODUCT)) return false;
    }
    return true;
}

int main(void) {
    static trainer t;
    static server servers[SERVERS];
    bool done = set_up(&t) && publish(t.ctx, t.model);
    int started = 0;
    for (; done && started < SERVERS; started++) {
        servers[started].number = started + 1;
        if (pthread_create(&servers[started].thread, NULL, serve, &servers[started])) break;
    }
    done = started == SERVERS && retrain(&t);
    if (!done)
        fprintf(stderr, "serve: %s\n",
                gdnn_error_status(t.ctx) ? gdnn_error_message(t.ctx) : "a thread could not be started");

    shelf.closing = true;
    for (const server *s = servers; s < servers + started; s++) {
        pthread_join(s->thread, NULL);
        printf("thread %d: %ld answered, %ld refused, %ld models, last error %.4f\n", s->number, s->answered,
               s->refused, s->swaps, s->error);
        done = done && !s->failed;
    }
    gdnn_layer_free(shelf.model);
    tear_down(&t);
    return !done;
}
