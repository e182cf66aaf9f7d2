/* Chooses a product's path, and shares C among the threads. */
#include "gemm/region.h"

#include "core/memory.h"
#include "kernels/array.h"
#include "kernels/dot.h"

/* Dots sum in another order than tiles, so this choice rests on the whole product's shape alone. */
static bool suits_dots(const gdnn_product *product) {
    if (product->bfloat16 || !product->b.transposed || product->a.transposed || product->c.rows_of_panels)
        return false;
    return product->k >= GDNN_LINE && (product->n < GDNN_LINE || product->m <= 4);
}

static void multiply_by_dots(gdnn_isa isa, const gdnn_product *product, const gdnn_region *whole) {
    const int64_t l1_floats = 8192; /* of A, which is read again for each few columns */
    const int64_t height =
        product->m * product->k <= l1_floats ? product->m : gdnn_max(4, l1_floats / product->k & -4);
    for (int64_t i = whole->rows.first; i < whole->rows.end; i += height) {
        gdnn_region region = {{i, gdnn_min(i + height, whole->rows.end)}, .columns = whole->columns};
        gdnn_place start = gdnn_region_start(isa, product, &region);
        gdnn_dots dots = {
            .rows = gdnn_length(region.rows),
            .columns = gdnn_length(region.columns),
            .depth = product->k,
            .a = product->a.data + i * product->a.stride,
            .a_stride = product->a.stride,
            .b = &product->b,
            .first_of_b = region.columns.first,
            .alpha = product->alpha != 0 ? product->alpha : 1,
            .start = start.data,
            .start_stride = start.stride,
            .c = gdnn_matrix_at(&product->c, i, region.columns.first).data,
            .c_stride = product->c.stride,
        };
        gdnn_dot_kernels(isa)->multiply(&dots);
        gdnn_region_finish(isa, product, &region);
    }
}

/* With a depth of one, the update multiplies the gradient out as it goes. */
static void update_by_outer_product(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region) {
    for (int64_t j = region->columns.first; j < region->columns.end; j += GDNN_PANEL) {
        _Alignas(GDNN_ALIGNMENT) float row[GDNN_PANEL] = {0}; /* it is read again for every row of C */
        gdnn_array_kernels(isa)->scale(gdnn_min(GDNN_PANEL, product->n - j), product->b.data + j, 1, 0, row);
        gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, j);
        gdnn_update_kernels(isa)->apply_outer(product->update, c.data - product->c.data,
                                              gdnn_length(region->rows), c.stride,
                                              product->a.data + region->rows.first, row);
    }
}

/* With no depth, C is what it starts from. */
static void start_only(gdnn_isa isa, const gdnn_product *product, const gdnn_region *whole) {
    const struct gdnn_array_kernels *kernels = gdnn_array_kernels(isa);
    for (int64_t j = whole->columns.first; j < whole->columns.end; j += GDNN_PANEL) {
        gdnn_region region = {whole->rows, .columns = {j, gdnn_min(j + GDNN_PANEL, whole->columns.end)}};
        gdnn_place start = gdnn_region_start(isa, product, &region);
        for (int64_t i = region.rows.first; i < region.rows.end && product->beta == 0; i++) {
            float *row = gdnn_matrix_at(&product->c, i, j).data;
            if (start.data)
                kernels->scale(gdnn_length(region.columns), start.data, 1, 0, row);
            else
                kernels->fill(gdnn_length(region.columns), 0, row);
        }
        gdnn_region_finish(isa, product, &region);
    }
}

static void multiply_region(gdnn_isa isa, void *scratch, const gdnn_product *product,
                            const gdnn_region *region) {
    if (!gdnn_length(region->rows) || !gdnn_length(region->columns)) return;
    if (product->k == 0)
        start_only(isa, product, region);
    else if (product->update && product->k == 1 && product->a.transposed && !product->b.transposed)
        update_by_outer_product(isa, product, region);
    else if (suits_dots(product))
        multiply_by_dots(isa, product, region);
    else
        gdnn_multiply_blocked(isa, scratch, product, region);
    if (product->sums.data) gdnn_region_sums(isa, product, region);
}

void gdnn_gemm_alone(gdnn_isa isa, void *scratch, const gdnn_product *product) {
    multiply_region(isa, scratch, product, &(gdnn_region){{0, product->m}, .columns = {0, product->n}});
}

/* Into how many bands to cut the columns; the rows take the rest of the parts. The largest region sets the
 * time: its multiplies, and fetching its columns of B and rows of A, each worth a few rows or columns. */
static int32_t column_bands(const gdnn_product *product, int32_t parts) {
    int32_t best = 1;
    double least = 0;
    for (int32_t bands = 1; bands <= parts; bands++) {
        if (parts % bands) continue;
        int64_t rows = gdnn_divide_up(product->m, parts / bands);
        int64_t columns = gdnn_length(gdnn_share(product->n, GDNN_PANEL, 0, bands));
        /* A thread keeps the panels of a weight gradient that it multiplies by in the forward product. */
        double time =
            (double)(rows + (product->c.rows_of_panels ? product->m / 4 : 8)) * (double)(columns + 8);
        if (bands == 1 || time < least) {
            best = bands;
            least = time;
        }
    }
    return best;
}

/* Holds copies, so that a worker fetches it all at once rather than pointer by pointer. */
typedef struct job {
    _Alignas(GDNN_ALIGNMENT) const gdnn_context *ctx;
    gdnn_product product;
    gdnn_update update;
} job;

static void multiply_share(const void *argument, int32_t part, int32_t parts) {
    for (size_t at = 0; at < sizeof(job); at += GDNN_ALIGNMENT)
        __builtin_prefetch((const char *)argument + at);
    const job *shared = argument;
    const gdnn_product *product = &shared->product;
    gdnn_region region = {
        {0, product->m}, {0, product->n}, .cold = parts > 1 || product->m * product->n > 65536};
    if (parts > 1) {
        int32_t bands = column_bands(product, parts);
        region.rows = gdnn_share(product->m, 1, part / bands, parts / bands);
        region.columns = gdnn_share(product->n, GDNN_PANEL, part % bands, bands);
    }
    multiply_region(shared->ctx->isa, gdnn_scratch(shared->ctx, part), product, &region);
}

void gdnn_gemm(gdnn_context *ctx, const gdnn_product *product) {
    if (ctx->backend == GDNN_BACKEND_CBLAS && gdnn_multiply_by_cblas(ctx->isa, product)) return;
    if (product->bfloat16 && !gdnn_gains_from_bfloat16(product->m, product->n, product->k)) {
        gdnn_product exact = *product;
        exact.bfloat16 = false;
        gdnn_gemm(ctx, &exact);
        return;
    }
    if (product->partials && gdnn_multiply_in_pieces(ctx, product)) return;
    int64_t time = gdnn_gemm_time(product->m, product->n, product->k);
    if (product->update) time += gdnn_pass_time(product->m * product->n, 4);
    if (time < GDNN_WORTH_SHARING) {
        gdnn_gemm_alone(ctx->isa, ctx->scratch, product);
        return;
    }
    int64_t most_parts = gdnn_divide_up(product->m, 4) * gdnn_divide_up(product->n, GDNN_PANEL);
    job shared = {ctx, .product = *product};
    if (product->update) {
        shared.update = *product->update;
        shared.product.update = &shared.update;
    }
    gdnn_run_parts(ctx, time, most_parts, multiply_share, &shared);
}
