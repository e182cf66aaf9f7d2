/* Random matrices with orthogonal rows, or columns if those are fewer. The first axis counts the rows. */
#pragma once

#include "net/parameter.h"

/* The bytes of work that a parameter of rank 2 or more needs. */
size_t gdnn_orthogonal_work(const gdnn_parameter *parameter);

void gdnn_draw_orthogonal(gdnn_context *ctx, gdnn_parameter *parameter, uint64_t random_key, float gain,
                          void *work);
