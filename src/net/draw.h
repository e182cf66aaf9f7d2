/* Filling parameters with numbers that rest on a key and each element's public position alone. */
#pragma once

#include "net/parameter.h"

/* The positions `first`, `first + step`, ... */
typedef struct gdnn_positions {
    int64_t first, step, count;
} gdnn_positions;

/* Writes the elements at these positions side by side. It may be running on several threads. */
typedef void gdnn_generator(const void *source, gdnn_positions positions, float *to);

/* Sets all of a parameter's values. */
void gdnn_parameter_generate(gdnn_context *ctx, gdnn_parameter *parameter, gdnn_generator *generator,
                             const void *source);

/* Standard normal numbers. */
void gdnn_draw_normals(gdnn_isa isa, uint64_t random_key, gdnn_positions positions, float *to);

/* Draws a parameter's values as it declared, with the spread times `gain`. */
void gdnn_parameter_draw(gdnn_context *ctx, gdnn_parameter *parameter, uint64_t random_key, float gain);
