/* Agreement with PyTorch. To add a row: put its case in cases_AREA.py and its parity_row, under the same
 * name, in AREA.c, then run `make parity-references AREA=...` and commit reference/AREA/. core.c is an
 * example. */
#pragma once

#include "support/properties.h"

typedef struct parity_setting {
    int32_t key; /* 0 ends a list */
    double value;
} parity_setting;

/* All but the name and the model may be left out, to the same effect as in case.py. */
typedef struct parity_row {
    const char *name;
    model_maker *model;
    int variant; /* passed to `model` */
    gdnn_loss *(*loss)(gdnn_context *context);
    gdnn_optimizer *(*optimizer)(gdnn_context *context, gdnn_layer *model, double rate);
    double rate;
    parity_setting optimizer_settings[6], loss_settings[4];
    void (*before_step)(gdnn_optimizer *optimizer, int64_t step); /* for schedules */
    double tolerance;                                             /* as for expect_near(); 1e-5 if left out */
} parity_row;

/* From PyTorch's first weights: the outputs, each step's loss, the first gradients, the last weights and
 * buffers, and a prediction from them. Then the model is saved, rebuilt from the file alone, and must predict
 * the same. */
void expect_parity(const char *area, const parity_row *row);

void expect_reference_count(const char *area, int count);

#define PARITY_TESTS(area, rows)                   \
    TEST_EACH(row_matches_pytorch, COUNT(rows)) {  \
        expect_parity(area, &(rows)[_i]);          \
    }                                              \
    TEST(each_reference_has_a_row) {               \
        expect_reference_count(area, COUNT(rows)); \
    }
