#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): fegetexcept */
#include "hard/host_tour.h"

#include "core/random.h"
#include "core/tensor.h"
#include "cross/zoo.h"
#include "support/tensors.h"

#include <fenv.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static journal *book;
static const char *model_name;
static uint64_t first_mode;
static gdnn_tensor *out;
static double number;
static char path[32];

static uint64_t float_mode(void) {
    uint64_t mode = (uint64_t)fegetround() << 32 | (uint64_t)fegetexcept() << 48;
#ifdef __x86_64__
    mode |= __builtin_ia32_stmxcsr(); /* with the flags, and apart from the x87's mode above */
#endif
    return mode;
}

static uint64_t hash_of(uint64_t hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, size - at < 8 ? size - at : 8);
        hash = gdnn_random_bits(hash, word);
    }
    return hash;
}

/* Notes the latest status, and `out` and `number`, which are where the calls write. */
static void stop_at(const char *call, bool as_expected) {
    if (!as_expected) ck_abort_msg("%s: %s: %s", model_name, call, gdnn_error_message(ctx));
    if (float_mode() != first_mode) ck_abort_msg("%s: %s changed the floating-point mode", model_name, call);
    if (book->count == MOST_STOPS) ck_abort_msg("the journal is full");
    const uint64_t hash =
        hash_of(gdnn_error_status(ctx), out->memory.data, out->count * gdnn_dtype_size(out->dtype));
    book->stops[book->count++] = (struct stop){model_name, call, hash_of(hash, &number, sizeof number)};
}

#define DO(call) stop_at(#call, (call) == GDNN_OK)
#define MAKE(handle, call) stop_at(#call, ((handle) = (call)) != NULL)
#define REFUSE(call) stop_at(#call, (call) != GDNN_OK)
#define INPUTS(x)                \
    1, (const gdnn_tensor *[]) { \
        x                        \
    }

static void train(const specimen *s) {
    gdnn_tensor *dy = gdnn_tensor_empty(ctx);
    DO(gdnn_summary(s->net, INPUTS(s->x), out));
    DO(gdnn_net_reserve(s->net, INPUTS(s->x), 0));
    DO(gdnn_train_step(s->net, s->loss, s->optimizer, s->x, s->target, &number));
    DO(gdnn_forward(s->net, s->x, out));
    DO(gdnn_loss_eval(s->loss, out, s->target, &number, dy));
    DO(gdnn_backward(s->net, dy, NULL));
    DO(gdnn_clip_gradient_norm(s->model, 0.1, &number));
    DO(gdnn_clip_gradient_value(s->model, 0.01));
    DO(gdnn_optimizer_step(s->optimizer));
    DO(gdnn_predict(s->net, s->x, out));
    gdnn_tensor_free(dy);
}

static void copy_through_a_checkpoint(const specimen *s, bool on_disk) {
    const gdnn_training_state state = {sizeof state, 1, 1, 0, &s->optimizer, &s->net, NULL};
    const gdnn_save_options options = {sizeof options, .training = &state};
    gdnn_file *file;
    gdnn_layer *loaded, *clone;
    DO(gdnn_save_bytes(s->model, out, &options));
    if (on_disk) DO(gdnn_save(s->model, path, &options));
    MAKE(file, on_disk ? gdnn_file_open(ctx, path) : gdnn_file_wrap(ctx, gdnn_tensor_data(out), out->count));
    MAKE(loaded, gdnn_load_model(file));
    DO(gdnn_load_checkpoint(file, s->model, &state));
    MAKE(clone, gdnn_clone(ctx, loaded));
    DO(gdnn_load_weights(file, clone, NULL));
    gdnn_file_free(file);
    DO(gdnn_save_bytes(s->model, out, &options));
    DO(gdnn_initialize(clone, "*", GDNN_INIT_DEFAULT, 0.3));
    DO(gdnn_blend(loaded, clone, 0.1));
    DO(gdnn_save_bytes(loaded, out, NULL));
    gdnn_layer_free(clone);
    gdnn_layer_free(loaded);
}

/* Doubles that no float equals. The first is a denormal as a float. */
static gdnn_tensor *doubles(int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, GDNN_F64, rank, shape));
    uint64_t *bits = gdnn_tensor_data(tensor);
    for (int64_t i = 0; i < tensor->count; i++)
        bits[i] = (uint64_t)(i ? 0x3FD : 0x37A) << 52 | gdnn_random_bits(1, i) >> 12;
    return tensor;
}

static void pass_doubles(const specimen *s) {
    gdnn_tensor *x = doubles(SHAPE(6, 16)), *y = doubles(SHAPE(6, 4)), *weights = doubles(SHAPE(6));
    DO(gdnn_read_flat_parameters(s->model, out));
    gdnn_tensor *all = doubles(SHAPE(out->count)), *bias = doubles(SHAPE(4));
    DO(gdnn_write_flat_parameters(s->model, all));
    DO(gdnn_write_flat_gradients(s->model, all));
    DO(gdnn_write_parameter(s->model, "2.bias", bias));
    DO(gdnn_write_gradient(s->model, "2.bias", bias));
    DO(gdnn_read_parameter(s->model, "2.bias", KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(4), floats(all)))));
    DO(gdnn_read_gradient(s->model, "2.bias", out));
    DO(gdnn_forward(s->net, x, out));
    DO(gdnn_backward(s->net, y, out));
    DO(gdnn_read_flat_gradients(s->model, out));
    DO(gdnn_train_step_many(s->net, s->loss, s->optimizer, INPUTS(x), y, weights, &number));
    DO(gdnn_check_gradients(s->model, s->loss, INPUTS(x), y, 0.1, &number));

    gdnn_loss *entropy = KEEP(gdnn_cross_entropy(ctx));
    gdnn_tensor *labels = KEEP(patterned(ctx, SHAPE(6), 4));
    DO(gdnn_write_class_weights(entropy, bias));
    DO(gdnn_loss_eval_weighted(entropy, y, labels, weights, &number, out));
    DO(gdnn_argmax(y, out));
    DO(gdnn_accuracy(y, labels, &number));

    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, 6, 4));
    DO(gdnn_batches_next(batches));
    DO(gdnn_batches_gather(batches, x, out));
    DO(gdnn_batches_gather_scaled(batches, x, 0.1, 0.7, out));
    DO(gdnn_batches_gather_scaled(batches, labels, 0.1, 0.7, out));

    gdnn_net *memory = KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_gru(ctx, 4, 4, NULL)))));
    DO(gdnn_net_set(memory, GDNN_CARRY_STATE, 1));
    DO(gdnn_write_state(memory, "0.h", doubles(SHAPE(1, 2, 4))));
    DO(gdnn_predict(memory, doubles(SHAPE(2, 3, 4)), out));
    DO(gdnn_read_state(memory, "0.h", out));
    DO(gdnn_reset_state(memory));
}

static void draw_weights(const specimen *s) {
    for (int32_t initializer = GDNN_INIT_DEFAULT; initializer <= GDNN_INIT_NORMAL; initializer++) {
        DO(gdnn_initialize(s->model, "*", initializer, 0.7));
        DO(gdnn_read_flat_parameters(s->model, out));
    }
}

static void follow_schedules(gdnn_optimizer *adam) {
    for (int kind = 0; kind < 6; kind++) {
        DO(kind == 0   ? gdnn_schedule_step(adam, 7, 0.1, 3, 0.3)
           : kind == 1 ? gdnn_schedule_exponential(adam, 7, 0.1, 0.3)
           : kind == 2 ? gdnn_schedule_cosine(adam, 7, 0.1, 30, 3, 0.001)
           : kind == 3 ? gdnn_schedule_one_cycle(adam, 7, 0.1, 30)
                       : gdnn_schedule_plateau(adam, 0.7, 0.3, 0));
        DO(gdnn_optimizer_get(adam, GDNN_LEARNING_RATE, &number));
    }
}

/* A call that may refuse, though whether it does may not rest on the host's mode. */
#define TRY(call) (gdnn_error_clear(ctx), (void)(call), stop_at(#call, true))

static void pass_awkward_number(double value) {
    const specimen s = make_specimen(ctx, &models[1]);
    gdnn_layer *norm = gdnn_batch_norm(ctx, 3, NULL);
    gdnn_loss *entropy = gdnn_cross_entropy(ctx);
    gdnn_batches *batches = gdnn_batches_create(ctx, 32, 4);
    DO(gdnn_batches_next(batches));
    TRY(gdnn_layer_free(gdnn_leaky_relu(ctx, value)));
    TRY(gdnn_layer_free(gdnn_elu(ctx, value)));
    TRY(gdnn_layer_free(gdnn_dropout(ctx, value)));
    TRY(gdnn_optimizer_free(gdnn_sgd(ctx, s.model, value)));
    TRY(gdnn_layer_set(norm, GDNN_EPSILON, value));
    DO(gdnn_layer_get(norm, GDNN_EPSILON, &number));
    for (int32_t key = GDNN_REDUCTION; key <= GDNN_CLASS_AXIS; key++) {
        TRY(gdnn_loss_set(entropy, key, value));
        TRY(gdnn_loss_get(entropy, key, &number));
    }
    for (int32_t key = GDNN_LEARNING_RATE; key <= GDNN_PLATEAU_COUNT; key++)
        TRY(gdnn_optimizer_set(s.optimizer, key, value));
    TRY(gdnn_optimizer_set_for(s.optimizer, "*.bias", GDNN_RATE_SCALE, value));
    TRY(gdnn_optimizer_set_for(s.optimizer, "*.bias", GDNN_WEIGHT_DECAY, value));
    TRY(gdnn_train_step(s.net, s.loss, s.optimizer, s.x, s.target, NULL));
    TRY(gdnn_schedule_step(s.optimizer, 7, value, 3, value));
    TRY(gdnn_schedule_exponential(s.optimizer, 7, value, value));
    TRY(gdnn_schedule_cosine(s.optimizer, 7, value, 30, 3, value));
    TRY(gdnn_schedule_one_cycle(s.optimizer, 7, value, 30));
    TRY(gdnn_schedule_plateau(s.optimizer, value, value, 0));
    TRY(gdnn_clip_gradient_norm(s.model, value, NULL));
    TRY(gdnn_clip_gradient_value(s.model, value));
    TRY(gdnn_batches_gather_scaled(batches, s.x, value, value, out));
    TRY(gdnn_blend(norm, norm, value));
    TRY(gdnn_check_gradients(norm, NULL, INPUTS(s.x), NULL, value, NULL));
    TRY(gdnn_distributed_step(s.optimizer, value));
    TRY(gdnn_initialize(s.model, "*", GDNN_INIT_CONSTANT, value));
    gdnn_batches_free(batches);
    gdnn_loss_free(entropy);
    gdnn_layer_free(norm);
    free_specimen(&s);
}

static void meet_infinity(const specimen *s) {
    gdnn_tensor *x = KEEP(patterned(ctx, SHAPE(32, 16), 0));
    memcpy(floats(x), (float[]){INFINITY, -INFINITY, NAN}, 3 * sizeof(float));
    REFUSE(gdnn_train_step(s->net, s->loss, s->optimizer, x, s->target, NULL));
    REFUSE(gdnn_check_gradients(s->model, NULL, INPUTS(x), NULL, 0.1, NULL));
    DO(gdnn_argmax(x, out));
}

static void multiply(void) {
    enum { M = 70, K = 300 };
    gdnn_tensor *a = KEEP(patterned(ctx, SHAPE(M, K), 0));
    for (int form = 0; form < 4; form++) {
        DO(gdnn_output_prepare(ctx, out, "c", GDNN_F32, &(gdnn_shape){2, {M, M}}));
        DO(gdnn_sgemm(ctx, form / 2, form % 2, M, M, K, 0.1F, floats(a), form / 2 ? M : K, floats(a),
                      form % 2 ? K : M, 0, floats(out), M));
    }
}

static void write_file(const void *bytes, size_t size) {
    FILE *file = fopen(path, "w");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
}

static void keep_loaded(const char *call, gdnn_tensor *loaded) {
    stop_at(call, loaded != NULL);
    DO(gdnn_save_npy_bytes(KEEP(loaded), out));
}
#define LOAD(call) keep_loaded(#call, call)

static void read_arrays(void) {
    DO(gdnn_save_npy(doubles(SHAPE(300, 100)), path));
    LOAD(gdnn_load_npy(ctx, path));
    LOAD(gdnn_load_npy_bytes(ctx, gdnn_tensor_data(out), out->count));
    static const char idx[16] = "\0\0\x0D\1\0\0\0\2\x3D\xCC\xCC\xCD\0\0\0\1";
    write_file(idx, sizeof idx);
    LOAD(gdnn_load_idx_bytes(ctx, idx, sizeof idx));
    LOAD(gdnn_load_idx(ctx, path));

    /* Each tensor ends in a denormal. */
    static const char foreign[] =
        "\x7F\0\0\0\0\0\0\0"
        "{\"weight\":{\"dtype\":\"F64\",\"shape\":[2],\"data_offsets\":[0,16]},"
        "\"bias\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[16,20]}}         "
        "\x9A\x99\x99\x99\x99\x99\xB9\x3F\1\0\0\0\0\0\0\0\x66\x2E\1\0";
    gdnn_layer *norm = KEEP(gdnn_layer_norm(ctx, 2, NULL));
    gdnn_file *file;
    MAKE(file, gdnn_file_wrap(ctx, foreign, sizeof foreign - 1));
    LOAD(gdnn_load_tensor(file, "bias"));
    DO(gdnn_load_weights(file, norm, NULL));
    DO(gdnn_read_flat_parameters(norm, out));
    gdnn_file_free(file);
}

static int32_t in_hosts_mode(void) {
    return float_mode() != first_mode;
}

static void copy_floats(const gdnn_tensor *from, gdnn_tensor *to) {
    if (to) memcpy(floats(to), floats(from), to->count * sizeof(float));
}

static int32_t pass_forward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                            gdnn_tensor *y, int32_t training) {
    copy_floats(*x, y);
    return in_hosts_mode();
}

static int32_t pass_backward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                             const gdnn_tensor *y, const gdnn_tensor *dy, gdnn_tensor *const *dx,
                             gdnn_tensor *const *gradients) {
    copy_floats(dy, *dx);
    copy_floats(dy, *gradients);
    return in_hosts_mode();
}

static int32_t evaluate(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                        const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    *value = 0.1;
    copy_floats(y, dy);
    return in_hosts_mode();
}

static int32_t reduce_alone(void *user, gdnn_tensor *values) {
    return in_hosts_mode();
}

static void call_back(void) {
    gdnn_layer *custom;
    MAKE(custom,
         gdnn_custom_layer(ctx, 1, (const char *[]){"gain"}, (const gdnn_tensor *[]){doubles(SHAPE(3))},
                           OPTIONS(custom_layer, .forward = pass_forward, .backward = pass_backward)));
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 5, 3, NULL), custom));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_loss *loss = KEEP(gdnn_custom_loss(ctx, OPTIONS(custom_loss, .evaluate = evaluate)));
    gdnn_optimizer *adam = KEEP(gdnn_adam(ctx, model, 0.1));
    gdnn_tensor *x = doubles(SHAPE(7, 5)), *y = doubles(SHAPE(7, 3));
    DO(gdnn_loss_set(loss, GDNN_LOSS_SCALE, 0.3));
    DO(gdnn_train_step(net, loss, adam, x, NULL, &number));
    DO(gdnn_distribute(adam, net, NULL, OPTIONS(distribute, .rank_count = 1, .all_reduce = reduce_alone)));
    DO(gdnn_distributed_train_step(net, KEEP(gdnn_mse(ctx)), adam, INPUTS(x), y, NULL, &number));
    DO(gdnn_forward(net, x, out));
    DO(gdnn_backward(net, y, NULL));
    DO(gdnn_distributed_step(adam, 0.7));
    DO(gdnn_read_flat_parameters(model, out));
}

/* Takes the model through all of the kinds of container, as deep as they may go. */
static gdnn_layer *deepest(gdnn_context *context) {
    gdnn_layer *layer = gdnn_dense(context, WIDTH, WIDTH, NULL);
    for (int depth = 1; depth < GDNN_MAX_NESTING; depth++) {
        gdnn_layer *outer = depth == 1   ? gdnn_residual(context)
                            : depth == 2 ? gdnn_sequential(context)
                                         : gdnn_graph(context, "x", "y");
        (void)(depth > 2 ? gdnn_connect(outer, "y", layer, "x") : gdnn_append(outer, layer));
        layer = outer;
    }
    return layer;
}

static void visit_model(const struct model *m, bool on_disk) {
    model_name = m->name;
    const specimen s = make_specimen(ctx, m);
    train(&s);
    copy_through_a_checkpoint(&s, on_disk);
    if (!gdnn_net_set(s.net, GDNN_PRECISION, GDNN_BFLOAT16))
        DO(gdnn_train_step(s.net, s.loss, s.optimizer, s.x, s.target, &number));
    free_specimen(&s);
}

void take_tour(journal *written) {
    static const double awkward[] = {0.1234567891, -0.1234567891, 1.5,      1e-40, 5e-324,
                                     -5e-324,      1e300,         INFINITY, NAN,   __builtin_nans("")};
    book = written;
    book->count = 0;
    number = 0;
    gdnn_error_clear(ctx);
    out = empty_tensor();
    ck_assert(!close(mkstemp(strcpy(path, "/tmp/gdnn-tour.XXXXXX"))));
    first_mode = float_mode();
    for (int i = 0; i < COUNT(models); i++)
        visit_model(&models[i], false);
    visit_model(&(struct model){"deepest", 5, 7, WIDTH, 5, deepest, gdnn_mse, gdnn_adam}, true);
    visit_model(&(struct model){"threaded", 96, 320, 320, 70, gdnn_gelu, gdnn_mse, gdnn_adam}, true);

    model_name = "tanh";
    const specimen s = make_specimen(ctx, &models[1]);
    pass_doubles(&s);
    meet_infinity(&s);
    draw_weights(&s);
    follow_schedules(s.optimizer);
    free_specimen(&s);
    for (int i = 0; i < COUNT(awkward); i++)
        pass_awkward_number(awkward[i]);
    multiply();
    read_arrays();
    call_back();
    unlink(path);
}

void expect_same_journal(const journal *actual, const journal *expected) {
    ck_assert_int_eq(actual->count, expected->count);
    for (int i = 0; i < actual->count; i++)
        if (actual->stops[i].hash != expected->stops[i].hash)
            ck_abort_msg("stop %d, %s: %s gave another result", i, actual->stops[i].model,
                         actual->stops[i].call);
}
