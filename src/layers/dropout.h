#pragma once

#include "net/op.h"

/* Drops by the mask of the pass's key, or only copies outside training. `to` may be `from`. */
void gdnn_drop_elements(const gdnn_pass *pass, double rate, int64_t count, const float *from, float *to);
