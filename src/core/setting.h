/* Keyed settings that are real numbers: their names and ranges. */
#pragma once

#include "core/context.h"

typedef enum gdnn_domain {
    GDNN_ANY_FINITE,
    GDNN_NOT_NEGATIVE,
    GDNN_POSITIVE,
    GDNN_BELOW_ONE, /* [0, 1) */
    GDNN_UP_TO_ONE, /* [0, 1] */
    GDNN_ZERO_OR_ONE,
    GDNN_INTEGER,
    GDNN_COUNT,
} gdnn_domain;

typedef struct gdnn_setting {
    int32_t key; /* 0 ends a list */
    const char *name;
    gdnn_domain domain;
    double initial;
} gdnn_setting;

#define GDNN_SETTING(key, domain, initial) \
    { key, #key, domain, initial }

/* Refuses a value outside the domain, NaN, and what is too large for a float. */
gdnn_status gdnn_check_number(gdnn_context *ctx, const char *name, gdnn_domain domain, double value);

/* Finds `key` in a list, or returns NULL after recording which keys `owner` does have. */
const gdnn_setting *gdnn_find_setting(gdnn_context *ctx, const char *owner, const gdnn_setting *list,
                                      int32_t key);
