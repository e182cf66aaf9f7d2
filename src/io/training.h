/* What a checkpoint holds beside the model: gradients, optimizers, nets and batch orders. */
#pragma once

#include "io/transfer.h"
#include "net/catalog.h"

#define GDNN_TRAINING_KEY GDNN_KEY_PREFIX "training"

typedef struct gdnn_training {
    gdnn_transfer *transfer;
    const gdnn_catalog *catalog; /* the model's */
    gdnn_training_state state;
    const gdnn_file *file; /* when loading */
} gdnn_training;

/* Checks the host's struct and copies it to `training->state`. */
gdnn_status gdnn_training_accept(gdnn_training *training, const gdnn_training_state *given);

/* Fills in the object `record`, and lists the arrays to save. */
gdnn_status gdnn_training_describe(const gdnn_training *training, json_t *record);

/* Checks `record`, allocates and lists the arrays to load, changing nothing that the host can see. A second
 * call with `apply`, which cannot fail, sets all but those arrays. */
gdnn_status gdnn_training_restore(const gdnn_training *training, const json_t *record, bool apply);

/* For the parts of a checkpoint. */

typedef struct gdnn_array_name {
    char text[GDNN_MAX_NAME + 128];
} gdnn_array_name;

/* Allocates `*array` from `owner` if need be, and lists it to be loaded from the tensor `name`. */
gdnn_status gdnn_plan_array(const gdnn_training *training, const char *name, const gdnn_context *owner,
                            const gdnn_parameter *parameter, float **array);

/* What backward has left for a step that is yet to come. */
gdnn_status gdnn_pending_save(const gdnn_training *training);
gdnn_status gdnn_pending_restore(const gdnn_training *training, bool apply);
