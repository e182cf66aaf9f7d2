/* A product with a small C and a great depth is cut along the depth. For the weight gradient of a large
 * batch, each thread then reads only the rows that it has just computed; for a layer with very many inputs,
 * only the weights that it updates. The little that crosses is the partial Cs. */
#include "gemm/region.h"

#include "core/memory.h"
#include "kernels/array.h"
#include "kernels/tile.h"

#define MOST_PIECES 16
#define SLAB 128 /* rows of A that tiles can read in place, whatever their stride */

/* Each piece costs a pass over C, which has to stay small beside its own share of A and B. */
static bool is_deep_enough(int64_t m, int64_t n, int64_t depth, bool transposed_a) {
    /* Leaves out m, so that a row's bits owe nothing to the batch's size. */
    if (!transposed_a) return n <= GDNN_PANEL && depth >= 4096;
    const double area = (double)m * (double)n;
    return depth >= 128 && (double)depth * (double)(m + n) >= area && area * (double)depth >= 32768;
}

/* Rests on the shape alone, as the order of the sum does. */
static int64_t pieces_of(int64_t m, int64_t n, int64_t k, bool transposed_a) {
    int64_t pieces = 1;
    while (pieces < MOST_PIECES && is_deep_enough(m, n, k / (2 * pieces), transposed_a))
        pieces *= 2;
    /* Beyond four, a piece of a single slab costs more in passes over C than it gains in threads. */
    return transposed_a && pieces > 4 && k / pieces < 2 * SLAB ? pieces / 2 : pieces;
}

/* A piece's C, and then its column sums. */
static int64_t piece_floats(int64_t m, int64_t n) {
    return (m + 1) * gdnn_round_up(n, GDNN_LINE);
}

static size_t bytes_of(int64_t m, int64_t n, int64_t pieces) {
    return pieces > 1 ? gdnn_bytes(pieces * piece_floats(m, n), sizeof(float)) : 0;
}

size_t gdnn_gemm_partials(int64_t m, int64_t n, int64_t k) {
    return bytes_of(m, n, pieces_of(m, n, k, true));
}

size_t gdnn_gemm_forward_partials(int64_t m, int64_t n, int64_t k) {
    return bytes_of(m, n, pieces_of(m, n, k, false));
}

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_product *product;
    int64_t pieces, c_floats;
} job;

static float *partial_of(const job *j, int64_t piece) {
    return j->product->partials + piece * piece_floats(j->product->m, j->product->n);
}

/* Sums a weight gradient a slab of rows at a time, and fetches the next slab behind the multiplies. */
static void multiply_slabs(gdnn_isa isa, void *scratch, gdnn_product slab) {
    for (int64_t left = slab.k; left > 0; left -= SLAB) {
        slab.k = gdnn_min(SLAB, left);
        float *a = slab.a.data + slab.k * slab.a.stride, *b = slab.b.data + slab.k * slab.b.stride;
        gdnn_look_ahead ahead = {{b, a}, {b + SLAB * slab.b.stride, a + SLAB * slab.a.stride}, 2};
        slab.ahead = &ahead;
        gdnn_gemm_alone(isa, scratch, &slab);
        slab.a.data = a;
        slab.b.data = b;
        slab.beta = 1;
        slab.sums.add = true;
    }
}

static void multiply_pieces(const void *argument, gdnn_range pieces, int32_t part) {
    const job *j = argument;
    const gdnn_product *whole = j->product;
    for (int64_t i = pieces.first; i < pieces.end; i++) {
        const gdnn_range depth = gdnn_share(whole->k, GDNN_LINE, (int32_t)i, (int32_t)j->pieces);
        gdnn_product piece = *whole;
        piece.k = gdnn_length(depth);
        piece.a.data += depth.first * (piece.a.transposed ? piece.a.stride : 1);
        piece.b.data += depth.first * (piece.b.transposed ? 1 : piece.b.stride); /* one panel at most */
        piece.bias = i ? NULL : whole->bias;
        piece.apply = (gdnn_epilogue){.data = NULL};
        piece.c.data = partial_of(j, i);
        piece.beta = 0;
        piece.sums = (gdnn_sums){whole->sums.data ? piece.c.data + j->c_floats : NULL, false};
        if (piece.c.rows_of_panels && piece.n % GDNN_LINE) { /* the padding is added too */
            const gdnn_place last = gdnn_matrix_at(&piece.c, 0, piece.n & -GDNN_PANEL);
            gdnn_array_kernels(j->ctx->isa)->fill(piece.m * last.stride, 0, last.data);
        }
        if (piece.a.transposed)
            multiply_slabs(j->ctx->isa, gdnn_scratch(j->ctx, part), piece);
        else
            gdnn_gemm_alone(j->ctx->isa, gdnn_scratch(j->ctx, part), &piece);
    }
}

/* Each partial is a row, so their total is a sum of columns. */
static void add_up(const job *j, int64_t first, int64_t count, bool add, float *total) {
    gdnn_array_kernels(j->ctx->isa)
        ->column_sums(j->pieces, count, partial_of(j, 0) + first, piece_floats(j->product->m, j->product->n),
                      add, total);
}

static void add_pieces(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const gdnn_product *product = j->product;
    add_up(j, range.first, gdnn_length(range), product->beta != 0, product->c.data + range.first);
    if (!range.first && product->sums.data)
        add_up(j, j->c_floats, product->n, product->sums.add, product->sums.data);
}

bool gdnn_multiply_in_pieces(gdnn_context *ctx, const gdnn_product *product) {
    const job j = {ctx, product, pieces_of(product->m, product->n, product->k, product->a.transposed),
                   product->m * product->c.stride};
    if (j.pieces == 1) return false;
    gdnn_for(ctx, j.pieces, 1, gdnn_gemm_time(product->m, product->n, product->k), multiply_pieces, &j);
    gdnn_for(ctx, j.c_floats, GDNN_LINE, gdnn_pass_time(j.c_floats, 4 * j.pieces), add_pieces, &j);
    if (product->apply.activation.function)
        gdnn_region_finish(ctx->isa, product, &(gdnn_region){{0, product->m}, .columns = {0, product->n}});
    return true;
}
