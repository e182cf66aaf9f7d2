/* The two newer rules, against their formulas in float64. */
#include "support/machine.h"

#include <math.h>

enum { STEPS = 4, MOST = 70 * 70 };

static gdnn_layer *matrix(int64_t rows, int64_t columns) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 1));
    return KEEP(gdnn_dense(ctx, columns, rows, &(gdnn_dense_options){sizeof(gdnn_dense_options), 1}));
}

static gdnn_tensor *step_with(gdnn_optimizer *optimizer, gdnn_layer *layer, const gdnn_tensor *gradient) {
    OK(gdnn_write_flat_gradients(layer, gradient));
    OK(gdnn_optimizer_step(optimizer));
    return flat_parameters(layer);
}

/* beta1, beta2, decay. The first row is the defaults. */
static const double lions[][3] = {{0.9, 0.99, 0}, {0.5, 0.25, 0.5}, {0, 0, 0}};

TEST_EACH(lion_follows_its_formula, COUNT(lions)) {
    const double beta1 = lions[_i][0], beta2 = lions[_i][1], decay = lions[_i][2], rate = 0.01;
    FOR_EACH_ISA(isa) {
        gdnn_layer *layer = matrix(19, 7);
        gdnn_optimizer *lion = KEEP(gdnn_lion(ctx, layer, rate));
        if (_i)
            OK(gdnn_optimizer_set(lion, GDNN_BETA1, beta1) || gdnn_optimizer_set(lion, GDNN_BETA2, beta2) ||
               gdnn_optimizer_set(lion, GDNN_WEIGHT_DECAY, decay));
        double mean[19 * 7] = {0};
        for (int step = 0; step < 30; step++) {
            const float *before = floats(flat_parameters(layer));
            gdnn_tensor *gradient = random_tensor(SHAPE(COUNT(mean)));
            floats(gradient)[3] = 0; /* whose sign is zero */
            const float *after = floats(step_with(lion, layer, gradient));
            for (int i = 0; i < COUNT(mean); i++) {
                const double g = floats(gradient)[i], blend = beta1 * mean[i] + (1 - beta1) * g;
                mean[i] = beta2 * mean[i] + (1 - beta2) * g;
                expect_near(after[i], before[i] * (1 - rate * decay) - rate * ((blend > 0) - (blend < 0)),
                            1e-7, "weight", i);
            }
        }
    }
}

/* result (rows, columns) = square (rows, rows) x */
static void multiply(int rows, int columns, const double *square, const double *x, double *result) {
    for (int at = 0; at < rows * columns; at++) {
        result[at] = 0;
        for (int k = 0; k < rows; k++)
            result[at] += square[at / columns * rows + k] * x[k * columns + at % columns];
    }
}

/* x = a x + b (x x^T) x + c (x x^T)^2 x, five times, whichever side is the longer. */
static void orthogonalise(int rows, int columns, double *x) {
    static double gram[MOST], cubic[MOST], quintic[MOST];
    double norm = 0;
    for (int i = 0; i < rows * columns; i++)
        norm = hypot(norm, x[i]);
    for (int i = 0; i < rows * columns; i++)
        x[i] /= fmax(norm, 1e-7);
    for (int step = 0; step < 5; step++) {
        for (int at = 0; at < rows * rows; at++) {
            gram[at] = 0;
            for (int k = 0; k < columns; k++)
                gram[at] += x[at / rows * columns + k] * x[at % rows * columns + k];
        }
        multiply(rows, columns, gram, x, cubic);
        multiply(rows, columns, gram, cubic, quintic);
        for (int i = 0; i < rows * columns; i++)
            x[i] = 3.4445 * x[i] - 4.7750 * cubic[i] + 2.0315 * quintic[i];
    }
}

static const struct muon_case {
    int rows, columns;
    float size; /* of the gradients */
    bool set;   /* or the rest are the defaults */
    double momentum, nesterov, decay;
} muons[] = {
    {70, 9, 1, false, 0.95, 1, 0.1},     {9, 70, 1, false, 0.95, 1, 0.1},   {18, 67, 1, true, 0.5, 0, 0},
    {33, 33, 1, true, 0, 1, 0.5},        {1, 20, 1, false, 0.95, 1, 0.1},   {20, 1, 1, false, 0.95, 1, 0.1},
    {1, 1, 1, false, 0.95, 1, 0.1},      {17, 5, 0, false, 0.95, 1, 0.1},   {17, 5, 1e-10F, true, 0.9, 1, 0},
    {17, 5, 1e25F, false, 0.95, 1, 0.1}, {17, 5, 3e38F, true, 0.1, 1, 0.1},
};

static void follow_muon(const struct muon_case *c) {
    const int count = c->rows * c->columns;
    const double rate = 0.05, stride = rate * 0.2 * sqrt(fmax(c->rows, c->columns));
    gdnn_layer *layer = matrix(c->rows, c->columns);
    gdnn_optimizer *muon = KEEP(gdnn_muon(ctx, layer, rate));
    if (c->set)
        OK(gdnn_optimizer_set(muon, GDNN_MOMENTUM, c->momentum) ||
           gdnn_optimizer_set(muon, GDNN_NESTEROV, c->nesterov) ||
           gdnn_optimizer_set(muon, GDNN_WEIGHT_DECAY, c->decay));
    double mean[MOST] = {0}, direction[MOST] = {0};
    for (int step = 0; step < STEPS; step++) {
        gdnn_tensor *gradient = random_tensor(SHAPE(count));
        for (int i = 0; i < count; i++) {
            const double g = floats(gradient)[i] *= c->size;
            mean[i] += (1 - c->momentum) * (g - mean[i]);
            direction[i] = c->nesterov ? g + c->momentum * (mean[i] - g) : mean[i];
        }
        orthogonalise(c->rows, c->columns, direction);
        const float *before = floats(flat_parameters(layer)),
                    *after = floats(step_with(muon, layer, gradient));
        for (int i = 0; i < count; i++)
            expect_near(after[i], before[i] * (1 - rate * c->decay) - stride * direction[i], 2e-6, "weight",
                        i);
    }
}

TEST_EACH(muon_follows_its_formula, COUNT(muons)) {
    FOR_EACH_ISA(isa) {
        follow_muon(&muons[_i]);
    }
}

TEST(muon_leaves_vectors_and_embeddings_to_adamw) {
    gdnn_layer *models[2];
    gdnn_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 1));
        models[i] = KEEP(CHAIN(ctx, gdnn_embedding(ctx, 9, 6, NULL), gdnn_layer_norm(ctx, 6, NULL)));
        optimizers[i] = KEEP((i ? gdnn_adamw : gdnn_muon)(ctx, models[i], 0.1));
        OK(gdnn_optimizer_set(optimizers[i], GDNN_WEIGHT_DECAY, 0.2));
        OK(gdnn_optimizer_set(optimizers[i], GDNN_BETA1, 0.7));
    }
    for (int step = 0; step < STEPS; step++) {
        const gdnn_tensor *gradient = random_tensor(SHAPE(66));
        expect_equal(step_with(optimizers[0], models[0], gradient),
                     step_with(optimizers[1], models[1], gradient));
    }
}

static const struct setup {
    int64_t kernels, threads;
    bool fused;
} setups[] = {{GDNN_KERNELS_BEST, 1, false}, {GDNN_KERNELS_BEST, 3, true}, {GDNN_KERNELS_AVX2, 2, true}};

TEST_EACH(training_gives_the_same_bits_everywhere_and_allocates_nothing, 2) {
    gdnn_tensor *x = random_tensor(SHAPE(9, 130)), *target = random_tensor(SHAPE(9, 70)), *first = NULL;
    gdnn_tensor *y = random_tensor(SHAPE(9, 70)), *dy = random_tensor(SHAPE(9, 70));
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    for (const struct setup *s = setups; s < setups + COUNT(setups); s++) {
        if (gdnn_context_set(ctx, GDNN_KERNELS, s->kernels)) continue;
        OK(gdnn_context_set(ctx, GDNN_THREADS, s->threads) || gdnn_context_set(ctx, GDNN_SEED, 1));
        gdnn_layer *model = gdnn_sequential(ctx);
        gdnn_append(KEEP(model), gdnn_dense(ctx, 130, 150, NULL));
        gdnn_append(model, gdnn_dense(ctx, 150, 70, NULL));
        gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
        gdnn_optimizer *optimizer = KEEP((_i ? gdnn_muon : gdnn_lion)(ctx, model, 0.01));
        OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){x}, 0));
        const int64_t allocations = allocator.calls;
        for (int step = 0; step < STEPS; step++)
            OK(s->fused ? gdnn_train_step(net, loss, optimizer, x, target, NULL)
                        : gdnn_forward(net, x, y) || gdnn_loss_eval(loss, y, target, NULL, dy) ||
                              gdnn_backward(net, dy, NULL) || gdnn_optimizer_step(optimizer));
        ck_assert_int_eq(allocator.calls, allocations);
        if (!first) first = flat_parameters(model);
        expect_equal(flat_parameters(model), first);
    }
}
