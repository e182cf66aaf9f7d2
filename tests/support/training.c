#include "support/training.h"

trainer make_trainer(gdnn_context *context, int64_t rows, int64_t width) {
    gdnn_layer *first = gdnn_dense(context, width, width, NULL),
               *second = gdnn_dense(context, width, 3, NULL);
    trainer t = {.model = KEEP(CHAIN(context, first, gdnn_tanh(context), second))};
    t.net = KEEP(gdnn_net_create(context, t.model));
    t.loss = KEEP(gdnn_cross_entropy(context));
    t.adam = KEEP(gdnn_adam(context, t.model, 1e-2));
    t.x = random_tensor(SHAPE(rows, width));
    t.labels = random_indices(3, SHAPE(rows));
    t.y = random_tensor(SHAPE(rows, 3));
    t.dy = random_tensor(SHAPE(rows, 3));
    for (int64_t i = 0; i < rows * width; i++)
        floats(t.x)[i] = (float)(i * 37 % 101 - 50) / 50;
    for (int64_t i = 0; i < rows; i++)
        ((int32_t *)gdnn_tensor_data(t.labels))[i] = (int32_t)(i % 3);
    return t;
}

gdnn_status trainer_backward(const trainer *t) {
    gdnn_status status = gdnn_forward(t->net, t->x, t->y);
    if (!status) status = gdnn_loss_eval(t->loss, t->y, t->labels, NULL, t->dy);
    return status ? status : gdnn_backward(t->net, t->dy, NULL);
}

gdnn_status trainer_step(const trainer *t, bool fused) {
    if (fused) return gdnn_train_step(t->net, t->loss, t->adam, t->x, t->labels, NULL);
    gdnn_status status = trainer_backward(t);
    return status ? status : gdnn_optimizer_step(t->adam);
}
