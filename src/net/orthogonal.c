/* Stewart's method: vector i is H[0] H[1] ... H[i] e[i], where the reflection H[j] takes e[j] to a random
 * direction among the axes from j on. That is distributed like the Q of a normal matrix's QR, but needs no
 * factorising, and each vector can be worked out on its own. */
#include "net/orthogonal.h"

#include "core/memory.h"
#include "core/parallel.h"
#include "kernels/weights.h"
#include "net/draw.h"

#include <math.h>
#include <string.h>

#define GROUP 8 /* vectors that pass through a reflection together; at length 1,024 they stay in L1 */

typedef struct basis {
    int64_t count, length, stride;
    bool in_rows;
    gdnn_isa isa;
    uint64_t random_key;
    float gain;
    float *normals, *vectors; /* each (count, stride) */
} basis;

static basis basis_of(const gdnn_parameter *parameter) {
    const int64_t rows = parameter->shape.size[0], columns = gdnn_row_length(parameter),
                  length = gdnn_max(rows, columns);
    return (basis){gdnn_min(rows, columns), length, gdnn_round_up(length, GDNN_LINE),
                   .in_rows = rows <= columns};
}

size_t gdnn_orthogonal_work(const gdnn_parameter *parameter) {
    const basis b = basis_of(parameter);
    return gdnn_bytes(b.count * b.stride, 2 * sizeof(float));
}

/* For a normal vector g, u = g + sign(g[j]) |g| e[j], scaled to a squared length of 2. */
static void draw_normals(const void *job, int32_t part, int32_t parts) {
    const basis *b = job;
    for (int64_t j = part; j < b->count; j += parts) {
        float *u = b->normals + j * b->stride;
        gdnn_draw_normals(b->isa, b->random_key, (gdnn_positions){j * b->length + j, 1, b->length - j},
                          u + j);
        double square = 0;
        for (int64_t k = j; k < b->length; k++)
            square += (double)u[k] * u[k];
        if (square == 0) continue;
        const double length = sqrt(square), scale = 1 / sqrt(square + length * fabsf(u[j]));
        u[j] = (float)((u[j] + copysign(length, u[j])) * scale);
        for (int64_t k = j + 1; k < b->length; k++)
            u[k] = (float)(u[k] * scale);
    }
}

/* Each vector starts with the sign that its own reflection undoes, as in a QR with a positive diagonal. */
static void reflect_axes(const void *job, int32_t part, int32_t parts) {
    const basis *b = job;
    for (int64_t first = part * GROUP; first < b->count; first += parts * GROUP) {
        const int64_t end = gdnn_min(first + GROUP, b->count);
        for (int64_t i = first; i < end; i++)
            b->vectors[i * b->stride + i] = b->normals[i * b->stride + i] < 0 ? b->gain : -b->gain;
        for (int64_t j = end - 1; j >= 0; j--) {
            const int64_t skipped = j - j % GDNN_LINE; /* H[j] leaves the axes before j alone */
            for (int64_t i = gdnn_max(first, j); i < end; i++)
                gdnn_weights_kernels(b->isa)->reflect(b->stride - skipped,
                                                      b->normals + j * b->stride + skipped,
                                                      b->vectors + i * b->stride + skipped);
        }
    }
}

static void copy_elements(const void *source, gdnn_positions positions, float *to) {
    const basis *b = source;
    for (int64_t i = 0, at = positions.first; i < positions.count; i++, at += positions.step)
        to[i] = b->in_rows ? b->vectors[at / b->length * b->stride + at % b->length]
                           : b->vectors[at % b->count * b->stride + at / b->count];
}

void gdnn_draw_orthogonal(gdnn_context *ctx, gdnn_parameter *parameter, uint64_t random_key, float gain,
                          void *work) {
    basis b = basis_of(parameter);
    b.isa = ctx->isa;
    b.random_key = random_key;
    b.gain = gain;
    b.normals = memset(work, 0, gdnn_orthogonal_work(parameter));
    b.vectors = b.normals + b.count * b.stride;
    const int64_t time = 2 * parameter->count; /* of the draws; reflecting takes longer */
    gdnn_run_parts(ctx, time, b.count, draw_normals, &b);
    gdnn_run_parts(ctx, time, gdnn_divide_up(b.count, GROUP), reflect_axes, &b);
    gdnn_parameter_generate(ctx, parameter, copy_elements, &b);
}
