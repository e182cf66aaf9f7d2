#include "gemm/region.h"

#include "kernels/array.h"

gdnn_place gdnn_region_start(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region) {
    if (product->bias) return (gdnn_place){(float *)product->bias + region->columns.first, 0};
    if (product->beta == 0) return (gdnn_place){NULL, 0};
    gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    for (int64_t i = 0; product->beta != 1 && i < gdnn_length(region->rows); i++) {
        float *row = c.data + i * c.stride;
        gdnn_array_kernels(isa)->scale(gdnn_length(region->columns), row, product->beta, -0.0F, row);
    }
    return c;
}

void gdnn_region_finish(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region) {
    gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    gdnn_patch patch = {gdnn_length(region->rows), gdnn_length(region->columns), c.stride};
    int64_t offset = c.data - product->c.data;
    const gdnn_epilogue *apply = &product->apply, *gate = &product->gate;
    if (apply->activation.function)
        gdnn_activation_kernels(isa)->apply(apply->activation, &patch, c.data, apply->data + offset);
    if (gate->activation.function)
        gdnn_activation_kernels(isa)->derive(gate->activation, &patch, gate->data + offset, c.data, c.data);
    if (product->update)
        gdnn_update_kernels(isa)->apply(product->update, offset, patch.rows * c.stride, c.data);
}

void gdnn_region_sums(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region) {
    if (!product->sums.data || region->rows.first) return;
    gdnn_array_kernels(isa)->column_sums(product->k, gdnn_length(region->columns),
                                         product->b.data + region->columns.first, product->b.stride,
                                         product->sums.add, product->sums.data + region->columns.first);
}
