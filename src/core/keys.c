#include "core/keys.h"

#include <stdio.h>

#define KEY(key) [key] = #key

static const char *const names[] = {
    KEY(GDNN_SEED),         KEY(GDNN_THREADS),       KEY(GDNN_KERNELS),         KEY(GDNN_GEMM_BACKEND),
    KEY(GDNN_DROPOUT_RATE), KEY(GDNN_PRECISION),     KEY(GDNN_CARRY_STATE),     KEY(GDNN_REDUCTION),
    KEY(GDNN_LOSS_SCALE),   KEY(GDNN_HUBER_DELTA),   KEY(GDNN_LABEL_SMOOTHING), KEY(GDNN_IGNORE_INDEX),
    KEY(GDNN_CLASS_AXIS),   KEY(GDNN_LEARNING_RATE), KEY(GDNN_WEIGHT_DECAY),    KEY(GDNN_MOMENTUM),
    KEY(GDNN_NESTEROV),     KEY(GDNN_BETA1),         KEY(GDNN_BETA2),           KEY(GDNN_ALPHA),
    KEY(GDNN_RHO),          KEY(GDNN_EPSILON),       KEY(GDNN_CLIP_NORM),       KEY(GDNN_CLIP_VALUE),
    KEY(GDNN_STEP_COUNT),   KEY(GDNN_PLATEAU_BEST),  KEY(GDNN_PLATEAU_COUNT),   KEY(GDNN_RATE_SCALE),
    KEY(GDNN_POSITION),     KEY(GDNN_SHUFFLE),       KEY(GDNN_DROP_LAST),       KEY(GDNN_BATCHES_PER_EPOCH),
    KEY(GDNN_SHUFFLE_SEED),
};

gdnn_key_words gdnn_key_text(int32_t key) {
    gdnn_key_words words;
    if ((size_t)key < sizeof names / sizeof *names && names[key])
        snprintf(words.text, sizeof words.text, "%s", names[key]);
    else
        snprintf(words.text, sizeof words.text, "%" PRId32, key);
    return words;
}
