/* The normalising layers in float64. Each takes groups of elements: channels, rows, or runs of channels. */
#pragma once

#include "layers/passes.h"

typedef enum norm_kind { BATCH, BATCH_EVALUATION, LAYER, RMS, GROUP } norm_kind;

/* Layer norm and RMS norm take (outer, inner, channels), and the others (outer, channels, inner). */
typedef struct norm_problem {
    norm_kind kind;
    int64_t outer, channels, inner;
    gdnn_norm_options options;
    int64_t groups;     /* of group norm */
    bool channels_last; /* as they lie after a convolution */
} norm_problem;

/* A container in which the norm is named "norm". */
gdnn_layer *norm_model(gdnn_context *context, norm_problem p);

gdnn_tensor *norm_input(const norm_problem *p);

/* Of the input's element at `position`. */
int64_t norm_channel_at(const norm_problem *p, int64_t position);
int64_t norm_group_at(const norm_problem *p, int64_t position);

/* Checks the output, all gradients and the running statistics, under random parameters. */
void expect_float64_norm(norm_problem p, const gdnn_tensor *input);
