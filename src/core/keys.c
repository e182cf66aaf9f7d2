#include "core/keys.h"

#include <stdio.h>

#define KEY(name) [GDNN_##name] = "GDNN_" #name

static const char *const names[] = {
    KEY(SEED),         KEY(THREADS),       KEY(KERNELS),         KEY(GEMM_BACKEND),
    KEY(DROPOUT_RATE), KEY(PRECISION),     KEY(CARRY_STATE),     KEY(REDUCTION),
    KEY(LOSS_SCALE),   KEY(HUBER_DELTA),   KEY(LABEL_SMOOTHING), KEY(IGNORE_INDEX),
    KEY(CLASS_AXIS),   KEY(LEARNING_RATE), KEY(WEIGHT_DECAY),    KEY(MOMENTUM),
    KEY(NESTEROV),     KEY(BETA1),         KEY(BETA2),           KEY(ALPHA),
    KEY(RHO),          KEY(EPSILON),       KEY(CLIP_NORM),       KEY(CLIP_VALUE),
    KEY(STEP_COUNT),   KEY(PLATEAU_BEST),  KEY(PLATEAU_COUNT),   KEY(RATE_SCALE),
    KEY(POSITION),     KEY(SHUFFLE),       KEY(DROP_LAST),       KEY(BATCHES_PER_EPOCH),
    KEY(SHUFFLE_SEED),
};

gdnn_key_words gdnn_key_text(int32_t key) {
    gdnn_key_words words;
    if ((size_t)key < sizeof names / sizeof *names && names[key])
        snprintf(words.text, sizeof words.text, "%s", names[key]);
    else
        snprintf(words.text, sizeof words.text, "%" PRId32, key);
    return words;
}
