/* Judges the claimed gradient of one tensor by finite differences. */
#pragma once

#include "core/tensor.h"
#include "net/parameter.h"

/* A number that depends on the tensor. */
typedef struct gdnn_objective {
    double value;
    double size; /* of its terms, which sets its rounding */
} gdnn_objective;

typedef struct gdnn_subject {
    gdnn_tensor *values; /* F32, moved an element at a time and put back */
    const gdnn_tensor *gradient;
    gdnn_parameter *parameter; /* that the values are a copy of, if any */
    const char *objective_name;
    gdnn_status (*measure)(void *user, gdnn_objective *objective);
    void *user;
} gdnn_subject;

typedef struct gdnn_finding {
    double error, claimed, measured;
    int64_t position;
} gdnn_finding;

/* Finds the worst of a sample of the elements. It looks no closer at one that is well within `tolerance`. */
gdnn_status gdnn_find_worst_element(gdnn_context *ctx, const gdnn_subject *subject, double tolerance,
                                    gdnn_finding *worst);
