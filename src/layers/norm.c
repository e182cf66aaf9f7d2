#include "layers/norm.h"

#include "kernels/array.h"

/* A chunk has enough rows and floats to outweigh clearing its sums and adding them up. */
#define CHUNK_ROWS 32
#define CHUNK_FLOATS 8192
#define MOST_CHUNKS 32

gdnn_status gdnn_declare_affine(gdnn_layer *layer, int64_t size, bool no_affine, bool no_bias) {
    if (no_affine) return GDNN_OK;
    GDNN_TRY(gdnn_declare_parameter(layer, (gdnn_parameter){"weight", {1, {size}}, .initial_value = 1}));
    return no_bias ? GDNN_OK : gdnn_declare_parameter(layer, (gdnn_parameter){"bias", .shape = {1, {size}}});
}

static bool wants(const gdnn_pass *pass, const gdnn_parameter *parameter) {
    return parameter && gdnn_wants_gradient(pass, parameter);
}

bool gdnn_affine_wants_gradient(const gdnn_pass *pass, gdnn_affine affine) {
    return wants(pass, affine.weight) || wants(pass, affine.bias);
}

static void take(const gdnn_pass *pass, gdnn_parameter *parameter, int64_t count, int64_t stride,
                 const float *terms) {
    if (wants(pass, parameter))
        gdnn_array_kernels(pass->ctx->isa)
            ->column_sums(count, parameter->count, terms, stride, gdnn_claim_gradient(parameter),
                          parameter->gradient);
}

void gdnn_affine_take_gradients(const gdnn_pass *pass, gdnn_affine affine, int64_t count, int64_t stride,
                                const float *of_weight, const float *of_bias) {
    take(pass, affine.weight, count, stride, of_weight);
    take(pass, affine.bias, count, stride, of_bias);
}

int32_t gdnn_chunk_count(int64_t rows, int64_t width) {
    const int64_t most = gdnn_min(MOST_CHUNKS, gdnn_min(rows / CHUNK_ROWS, rows * width / CHUNK_FLOATS));
    int32_t count = 1; /* a power of two, which the usual numbers of threads share evenly */
    while (2 * count <= most)
        count *= 2;
    return count;
}
