#include "kernels/winograd.h"

#include "kernels/functions.h"

/* The polynomials are evaluated at 0, +-P, +-Q and infinity. These lose about a third as much to rounding as
 * the usual 1 and 2, and their powers are exact. */
#define P 0.625F
#define Q 1.5F
#define PP (P * P)
#define QQ (Q * Q)
/* G divides each point's row by the product of its distances from the others. */
#define AT_ZERO (1 / (PP * QQ))
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

#define SIDE GDNN_PATCH_SIDE

typedef void matrix(const vec *in, vec *out);

INLINE vec plus(vec sum, float factor, vec x) {
    return vec_fma(vec_splat(factor), x, sum);
}

INLINE void both_signs(vec even, float factor, vec odd, vec *out) {
    out[0] = plus(even, factor, odd);
    out[1] = plus(even, -factor, odd);
}

INLINE void by_b_transposed(const vec *x, vec *out) {
    out[0] = plus(plus(x[4], -(PP + QQ), x[2]), PP * QQ, x[0]);
    both_signs(plus(x[4], -QQ, x[2]), P, plus(x[3], -QQ, x[1]), out + 1);
    both_signs(plus(x[4], -PP, x[2]), Q, plus(x[3], -PP, x[1]), out + 3);
    out[5] = plus(plus(x[5], -(PP + QQ), x[3]), PP * QQ, x[1]);
}

INLINE void by_g(const vec *w, vec *out) {
    out[0] = w[0] * AT_ZERO;
    both_signs(plus(w[0], PP, w[2]) * AT_P, P * AT_P, w[1], out + 1);
    both_signs(plus(w[0], QQ, w[2]) * AT_Q, Q * AT_Q, w[1], out + 3);
    out[5] = w[2];
}

INLINE void by_a(const vec *dy, vec *out) {
    out[0] = dy[0];
    both_signs(plus(dy[0], PP, dy[2]), P, plus(dy[1], PP, dy[3]), out + 1);
    both_signs(plus(dy[0], QQ, dy[2]), Q, plus(dy[1], QQ, dy[3]), out + 3);
    out[5] = dy[3];
}

INLINE void by_a_transposed(const vec *m, vec *y) {
    const vec even_p = m[1] + m[2], odd_p = m[1] - m[2], even_q = m[3] + m[4], odd_q = m[3] - m[4];
    y[0] = m[0] + even_p + even_q;
    y[1] = plus(odd_p * P, Q, odd_q);
    y[2] = plus(even_p * PP, QQ, even_q);
    y[3] = plus(plus(m[5], PP * P, odd_p), QQ * Q, odd_q);
}

INLINE void by_g_transposed(const vec *m, vec *dw) {
    const vec even_p = m[1] + m[2], odd_p = m[1] - m[2], even_q = m[3] + m[4], odd_q = m[3] - m[4];
    dw[0] = plus(plus(m[0] * AT_ZERO, AT_P, even_p), AT_Q, even_q);
    dw[1] = plus(odd_p * (P * AT_P), Q * AT_Q, odd_q);
    dw[2] = plus(plus(m[5], PP * AT_P, even_p), QQ * AT_Q, even_q);
}

INLINE bool holds(gdnn_range range, int i) {
    return i >= range.first && i < range.end;
}

INLINE bool is_whole(const gdnn_square *s, int side) {
    return s->rows.first <= 0 && s->columns.first <= 0 && s->rows.end >= side && s->columns.end >= side;
}

/* One vector of channels. `whole` promises that it is full, and that so is the square. */
INLINE void expand_vector(matrix *apply, int side, bool whole, gdnn_square s, int64_t c, float *elements,
                          int64_t stride) {
    vec half[SIDE][SIDE], line[SIDE];
    for (int i = 0; i < side; i++) {
        const int64_t at = s.at + i * s.row_stride + c;
        UNROLL
        for (int j = 0; j < side; j++)
            line[j] = whole || (holds(s.rows, i) && holds(s.columns, j))
                          ? vec_load_up_to(s.data + at + j * s.column_stride, whole ? LANES : s.channels - c)
                          : vec_zero();
        apply(line, half[i]);
    }
    float *to = elements + c;
    UNROLL
    for (int j = 0; j < SIDE; j++) {
        vec result[SIDE];
        UNROLL
        for (int i = 0; i < side; i++)
            line[i] = half[i][j];
        apply(line, result);
        UNROLL
        for (int i = 0; i < SIDE; i++, to += stride) {
            vec_store(to, result[i]);
            __asm__("" : "+r"(to)); /* or the compiler keeps all 36 addresses on the stack */
        }
    }
}

INLINE void expand(matrix *apply, int side, const gdnn_square *square, float *elements, int64_t stride) {
    const gdnn_square s = *square;
    int64_t c = 0;
    if (is_whole(&s, side))
        for (; c + LANES <= s.channels; c += LANES)
            expand_vector(apply, side, true, s, c, elements, stride);
    for (; c < s.channels; c += LANES)
        expand_vector(apply, side, false, s, c, elements, stride);
}

INLINE vec finished(gdnn_finish f, vec value, int64_t at, int64_t c, int64_t left) {
    if (f.scaling.scale)
        value = vec_fma(value - vec_load_up_to(f.scaling.centre + c, left),
                        vec_load_up_to(f.scaling.scale + c, left), vec_load_up_to(f.scaling.shift + c, left));
    if (f.relu) value = vec_relu(value);
    return f.gate ? vec_relu_gradient(vec_load_up_to(f.gate + at, left), value) : value;
}

/* What is added to a square on its way out: a bias, itself, or nothing. */
typedef struct addend {
    const float *bias;
    bool itself;
} addend;

INLINE void contract_vector(matrix *apply, int side, bool whole, const float *elements, int64_t stride,
                            gdnn_square s, addend add, gdnn_finish finish, int64_t c) {
    vec half[SIDE][SIDE], line[SIDE];
    const int64_t left = whole ? LANES : s.channels - c;
    const float *from = elements + c;
    UNROLL
    for (int j = 0; j < SIDE; j++) {
        UNROLL
        for (int i = 0; i < SIDE; i++, from += stride) {
            line[i] = vec_load(from);
            __asm__("" : "+r"(from));
        }
        apply(line, half[j]);
    }
    const vec bias = add.bias ? vec_load_up_to(add.bias + c, left) : vec_zero();
    for (int i = 0; i < side; i++) {
        if (!whole && !holds(s.rows, i)) continue;
        vec result[SIDE];
        UNROLL
        for (int j = 0; j < SIDE; j++)
            line[j] = half[j][i];
        apply(line, result);
        UNROLL
        for (int j = 0; j < side; j++) {
            if (!whole && !holds(s.columns, j)) continue;
            const int64_t at = s.at + i * s.row_stride + j * s.column_stride + c;
            const vec value = result[j] + (add.itself ? vec_load_up_to(s.data + at, left) : bias);
            vec_store_up_to(s.data + at, left, finished(finish, value, at, c, left));
        }
    }
}

static void input(const gdnn_square *square, float *elements, int64_t stride) {
    expand(by_b_transposed, SIDE, square, elements, stride);
}

static void weight(const gdnn_square *square, float *elements, int64_t stride) {
    const gdnn_square s = *square; /* weights are padded to whole lines */
    for (int64_t c = 0; c < s.channels; c += LANES)
        expand_vector(by_g, 3, true, s, c, elements, stride);
}

static void output_gradient(const gdnn_square *square, float *elements, int64_t stride) {
    expand(by_a, GDNN_TILE_SIDE, square, elements, stride);
}

static void output(const float *elements, int64_t stride, const gdnn_square *square, const float *bias,
                   const gdnn_finish *finish) {
    const gdnn_square s = *square;
    const gdnn_finish f = *finish;
    int64_t c = 0;
    if (is_whole(&s, GDNN_TILE_SIDE))
        for (; c + LANES <= s.channels; c += LANES)
            contract_vector(by_a_transposed, GDNN_TILE_SIDE, true, elements, stride, s, (addend){bias, false},
                            f, c);
    for (; c < s.channels; c += LANES)
        contract_vector(by_a_transposed, GDNN_TILE_SIDE, false, elements, stride, s, (addend){bias, false}, f,
                        c);
}

static void weight_gradient(const float *elements, int64_t stride, const gdnn_square *square, bool add) {
    const gdnn_square s = *square;
    for (int64_t c = 0; c < s.channels; c += LANES)
        contract_vector(by_g_transposed, 3, false, elements, stride, s, (addend){NULL, add},
                        (gdnn_finish){.relu = false}, c);
}

const struct gdnn_winograd_kernels FOR_THIS_ISA(gdnn_winograd_kernels) = {input, weight, output_gradient,
                                                                          output, weight_gradient};
