/* What the paths of a product share. Each computes one region of C, on one thread. */
#pragma once

#include "core/parallel.h"
#include "gemm/gemm.h"

typedef struct gdnn_region {
    gdnn_range rows, columns; /* the columns start at a panel's edge */
    bool cold;                /* C is likely to be far from this core */
} gdnn_region;

/* Where a stretch of C starts from: the bias, or beta C, which this scales in place. */
gdnn_place gdnn_region_start(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region);

/* Runs the epilogues over a finished stretch of C, within one panel if C is in panels. */
void gdnn_region_finish(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region);

void gdnn_multiply_blocked(gdnn_isa isa, void *scratch, const gdnn_product *product,
                           const gdnn_region *region);

/* Sums a region's columns of B, if the product asks for that and the region holds the first row. */
void gdnn_region_sums(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region);

/* Returns false, having done nothing, if the product is not deep enough. */
bool gdnn_multiply_in_pieces(gdnn_context *ctx, const gdnn_product *product);

/* Returns false, having done nothing, if CBLAS is not built in or cannot take these sizes. */
bool gdnn_multiply_by_cblas(gdnn_isa isa, const gdnn_product *product);
