#include "parity/parity.h"

static gdnn_layer *dense(gdnn_context *context, int variant) {
    return gdnn_dense(context, 4, 3, NULL);
}

static gdnn_layer *log_softmax(gdnn_context *context, int variant) {
    return CHAIN(context, dense(context, variant), gdnn_log_softmax(context));
}

static gdnn_loss *with_class_weights(gdnn_context *context) {
    gdnn_loss *loss = gdnn_cross_entropy(context);
    OK(gdnn_write_class_weights(loss, tensor_of((float[]){0.5F, 2, 1.25F}, SHAPE(3))));
    return loss;
}

#define SUM \
    { GDNN_REDUCTION, GDNN_SUM }
#define SMOOTHED \
    { GDNN_LABEL_SMOOTHING, 0.2 }
#define IGNORED \
    { GDNN_IGNORE_INDEX, 1 }

/* Examples' weights and soft targets come with a row's reference. */
static const parity_row rows[] = {
    {"mse_sum_scaled", dense, .loss = gdnn_mse, .loss_settings = {SUM, {GDNN_LOSS_SCALE, 0.125}}},
    {"mse_weighted", dense, .loss = gdnn_mse},
    {"l1", dense, .loss = gdnn_l1},
    {"l1_weighted", dense, .loss = gdnn_l1},
    {"huber", dense, .loss = gdnn_huber},
    {"huber_delta_weighted", dense, .loss = gdnn_huber, .loss_settings = {{GDNN_HUBER_DELTA, 0.4}}},
    {"binary", dense, .loss = gdnn_binary_cross_entropy},
    {"binary_sum", dense, .loss = gdnn_binary_cross_entropy, .loss_settings = {SUM}},
    {"binary_weighted", dense, .loss = gdnn_binary_cross_entropy},
    {"labels_sum", dense, .loss = gdnn_cross_entropy, .loss_settings = {SUM}},
    {"labels_smoothed", dense, .loss = gdnn_cross_entropy, .loss_settings = {SMOOTHED}},
    {"labels_ignored", dense, .loss = gdnn_cross_entropy, .loss_settings = {IGNORED}},
    {"labels_class_weights", dense, .loss = with_class_weights},
    {"labels_weighted", dense, .loss = gdnn_cross_entropy},
    {"labels_all_but_weights", dense, .loss = with_class_weights, .loss_settings = {SMOOTHED, IGNORED}},
    {"labels_all_options", dense, .loss = with_class_weights, .loss_settings = {SMOOTHED, IGNORED}},
    {"soft", dense, .loss = gdnn_cross_entropy},
    {"soft_all_but_weights", dense, .loss = with_class_weights, .loss_settings = {SMOOTHED}},
    {"soft_all_options", dense, .loss = with_class_weights, .loss_settings = {SMOOTHED}},
    {"classes_first", dense, .loss = gdnn_cross_entropy},
    {"classes_last", dense, .loss = gdnn_cross_entropy, .loss_settings = {{GDNN_CLASS_AXIS, -1}}},
    {"log_softmax", .model = log_softmax},
};

PARITY_TESTS("losses", rows)
