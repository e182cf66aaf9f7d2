#include "core/setting.h"

#include "core/error.h"
#include "core/keys.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static bool within(gdnn_domain domain, double value) {
    if (!(fabs(value) <= FLT_MAX)) return false;
    switch (domain) {
    case GDNN_NOT_NEGATIVE: return value >= 0;
    case GDNN_POSITIVE: return value > 0;
    case GDNN_BELOW_ONE: return value >= 0 && value < 1;
    case GDNN_UP_TO_ONE: return value >= 0 && value <= 1;
    case GDNN_ZERO_OR_ONE: return value == 0 || value == 1;
    case GDNN_INTEGER: return fabs(value) <= INT32_MAX && value == floor(value);
    case GDNN_COUNT: return value >= 0 && value <= 0x1p53 && value == floor(value);
    default: return true;
    }
}

gdnn_status gdnn_check_number(gdnn_context *ctx, const char *name, gdnn_domain domain, double value) {
    static const char *const wording[] = {
        [GDNN_ANY_FINITE] = "finite",
        [GDNN_NOT_NEGATIVE] = "finite and not negative",
        [GDNN_POSITIVE] = "finite and positive",
        [GDNN_BELOW_ONE] = "at least 0 and below 1",
        [GDNN_UP_TO_ONE] = "from 0 to 1",
        [GDNN_ZERO_OR_ONE] = "0 or 1",
        [GDNN_INTEGER] = "a 32-bit integer",
        [GDNN_COUNT] = "a whole number",
    };
    GDNN_OWN_FLOAT_MODE; /* even a comparison can trap, so setters need no mode of their own */
    if (within(domain, value)) return GDNN_OK;
    return gdnn_invalid(ctx, "%s must be %s, got %g", name, wording[domain], value);
}

const gdnn_setting *gdnn_find_setting(gdnn_context *ctx, const char *owner, const gdnn_setting *list,
                                      int32_t key) {
    for (const gdnn_setting *setting = list; setting->key; setting++)
        if (setting->key == key) return setting;
    char names[GDNN_MESSAGE_SIZE / 2] = "";
    for (const gdnn_setting *setting = list; setting->key; setting++) {
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", setting->name);
    }
    gdnn_record(ctx, GDNN_INVALID_ARGUMENT, "%s does not apply to %s, which has %s", gdnn_key_text(key).text,
                owner, names);
    return NULL;
}
