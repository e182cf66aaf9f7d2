#include "kernels/softmax.h"

#include "kernels/exponentials.h"

/* One copy serves both functions. */
static __attribute__((noinline)) void survey_group(int64_t rows, int64_t width, const float *x, float *terms,
                                                   float *largest, float *sums) {
    survey(rows, width, x, terms, largest, sums);
}

static void forward(int64_t rows, int64_t width, const float *x, float *y) {
    const int64_t group = group_size(width);
    for (int64_t first = 0; first < rows; first += group) {
        const int64_t count = gdnn_min(group, rows - first);
        float largest[GROUP], sums[GROUP];
        survey_group(count, width, x + first * width, y + first * width, largest, sums);
        for (int64_t i = 0; i < count; i++)
            scale_row(width, y + (first + i) * width, 1 / sums[i]);
    }
}

/* dx = y (dy - sum(dy y)) */
static void backward(int64_t rows, int64_t width, const float *y, const float *dy, float *dx) {
    for (int64_t i = 0; i < rows; i++, y += width, dy += width, dx += width) {
        const vec mean = row_sum(width, dy, y);
        for (int64_t j = 0; j < width; j += LANES) {
            const int64_t left = width - j;
            vec_store_up_to(dx + j, left,
                            vec_load_up_to(y + j, left) * (vec_load_up_to(dy + j, left) - mean));
        }
    }
}

static void log_forward(int64_t rows, int64_t width, const float *x, float *y) {
    const int64_t group = group_size(width);
    for (int64_t first = 0; first < rows; first += group) {
        const int64_t count = gdnn_min(group, rows - first);
        float largest[GROUP], sums[GROUP] = {0}, logs[GROUP];
        survey_group(count, width, x, NULL, largest, sums);
        take_logarithms(count, sums, logs);
        for (int64_t i = 0; i < count; i++, x += width, y += width)
            for (int64_t j = 0; j < width; j += LANES)
                vec_store_up_to(y + j, width - j, vec_load_up_to(x + j, width - j) - largest[i] - logs[i]);
    }
}

/* dx = dy - e^y sum(dy) */
static void log_backward(int64_t rows, int64_t width, const float *y, const float *dy, float *dx) {
    for (int64_t i = 0; i < rows; i++, y += width, dy += width, dx += width) {
        const vec total = row_sum(width, dy, NULL);
        for (int64_t j = 0; j < width; j += LANES) {
            const int64_t left = width - j;
            const vec probability = vec_exp(vec_load_up_to(y + j, left));
            vec_store_up_to(dx + j, left, vec_fma(probability, -total, vec_load_up_to(dy + j, left)));
        }
    }
}

const struct gdnn_softmax_kernels FOR_THIS_ISA(gdnn_softmax_kernels) = {{forward, backward},
                                                                        {log_forward, log_backward}};
