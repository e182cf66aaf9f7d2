/* The CBLAS backend. Its library brings its own threads, so this runs on the caller's. */
#include "gemm/region.h"

#ifdef GDNN_WITH_CBLAS

#include "kernels/array.h"

#include <cblas.h>
#include <limits.h>

static bool fits_int(const gdnn_product *p) {
    return gdnn_max(gdnn_max(p->m, p->n), p->k) <= INT_MAX &&
           gdnn_max(gdnn_max(p->a.stride, p->b.stride), p->c.stride) <= INT_MAX;
}

static void multiply_piece(const gdnn_product *p, gdnn_range columns, gdnn_range depth, float beta) {
    gdnn_place a =
        gdnn_matrix_at(&p->a, p->a.transposed ? depth.first : 0, p->a.transposed ? 0 : depth.first);
    gdnn_place b = p->b.transposed ? gdnn_matrix_at(&p->b, columns.first, depth.first)
                                   : gdnn_matrix_at(&p->b, depth.first, columns.first);
    gdnn_place c = gdnn_matrix_at(&p->c, 0, columns.first);
    cblas_sgemm(CblasRowMajor, p->a.transposed ? CblasTrans : CblasNoTrans,
                p->b.transposed ? CblasTrans : CblasNoTrans, (int)p->m, (int)gdnn_length(columns),
                (int)gdnn_length(depth), p->alpha != 0 ? p->alpha : 1, a.data, (int)a.stride, b.data,
                (int)b.stride, beta, c.data, (int)c.stride);
}

bool gdnn_multiply_by_cblas(gdnn_isa isa, const gdnn_product *p) {
    if (!p->m || !p->n || !p->k || !fits_int(p)) return false;
    /* CBLAS knows nothing of panels, so each is a product of its own. */
    const bool b_in_panels = p->b.rows_of_panels;
    const int64_t width = p->c.rows_of_panels || (b_in_panels && !p->b.transposed) ? GDNN_PANEL : p->n;
    const int64_t depth = b_in_panels && p->b.transposed ? GDNN_PANEL : p->k;
    for (int64_t j = 0; j < p->n; j += width) {
        gdnn_region region = {{0, p->m}, .columns = {j, gdnn_min(j + width, p->n)}};
        for (int64_t i = 0; p->bias && i < p->m; i++)
            gdnn_array_kernels(isa)->scale(gdnn_length(region.columns), p->bias + j, 1, 0,
                                           gdnn_matrix_at(&p->c, i, j).data);
        for (int64_t k = 0; k < p->k; k += depth)
            multiply_piece(p, region.columns, (gdnn_range){k, gdnn_min(k + depth, p->k)},
                           k || p->bias ? 1 : p->beta);
        gdnn_region_finish(isa, p, &region);
        gdnn_region_sums(isa, p, &region);
    }
    return true;
}

#else

bool gdnn_multiply_by_cblas(gdnn_isa isa, const gdnn_product *product) {
    return false;
}

#endif
