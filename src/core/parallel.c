#include "core/parallel.h"

#include "kernels/array.h"

#include <string.h>

#define MOST_TERMS 64

typedef struct loop {
    int64_t count, unit;
    void (*body)(const void *job, gdnn_range range, int32_t part);
    const void *job;
} loop;

static void run_share(const void *job, int32_t part, int32_t parts) {
    const loop *l = job;
    gdnn_range range = gdnn_share(l->count, l->unit, part, parts);
    if (range.first < range.end) l->body(l->job, range, part);
}

void gdnn_for(gdnn_context *ctx, int64_t count, int64_t unit, int64_t nanoseconds,
              void (*body)(const void *job, gdnn_range range, int32_t part), const void *job) {
    gdnn_run_parts(ctx, nanoseconds, gdnn_divide_up(count, unit), run_share, &(loop){count, unit, body, job});
}

typedef struct series {
    int64_t count, unit;
    int32_t term_count;
    double (*body)(const void *job, gdnn_range range, int32_t part);
    const void *job;
    double *terms;
} series;

static void run_terms(const void *job, int32_t part, int32_t parts) {
    const series *s = job;
    gdnn_range own = gdnn_share(s->term_count, 1, part, parts);
    for (int64_t i = own.first; i < own.end; i++)
        s->terms[i] = s->body(s->job, gdnn_share(s->count, s->unit, (int32_t)i, s->term_count), part);
}

double gdnn_sum(gdnn_context *ctx, int64_t count, int64_t unit, int64_t nanoseconds,
                double (*body)(const void *job, gdnn_range range, int32_t part), const void *job) {
    if (count <= unit) return count ? body(job, (gdnn_range){0, count}, 0) : 0;
    double terms[MOST_TERMS], total = 0;
    series s = {count, unit, (int32_t)gdnn_min(MOST_TERMS, gdnn_divide_up(count, unit)), body, job, terms};
    gdnn_run_parts(ctx, nanoseconds, s.term_count, run_terms, &s);
    for (int32_t i = 0; i < s.term_count; i++)
        total += terms[i];
    return total;
}

typedef struct pass {
    const struct gdnn_array_kernels *kernels;
    const float *a, *b;
    float *result;
    float value;
    int64_t rows, columns;
    bool add;
} pass;

static void copy_range(const void *job, gdnn_range range, int32_t part) {
    const pass *p = job;
    memcpy(p->result + range.first, p->a + range.first, (size_t)(range.end - range.first) * sizeof(float));
}

void gdnn_copy(gdnn_context *ctx, int64_t count, const float *from, float *to) {
    if (from != to)
        gdnn_for(ctx, count, GDNN_LINE, gdnn_pass_time(count, 2), copy_range,
                 &(pass){.a = from, .result = to});
}

static void fill_range(const void *job, gdnn_range range, int32_t part) {
    const pass *p = job;
    p->kernels->fill(range.end - range.first, p->value, p->result + range.first);
}

void gdnn_fill(gdnn_context *ctx, int64_t count, float value, float *to) {
    pass p = {gdnn_array_kernels(ctx->isa), .result = to, .value = value};
    gdnn_for(ctx, count, GDNN_LINE, gdnn_pass_time(count, 1), fill_range, &p);
}

static void add_range(const void *job, gdnn_range range, int32_t part) {
    const pass *p = job;
    p->kernels->add(range.end - range.first, p->a + range.first, p->b + range.first, p->result + range.first);
}

void gdnn_add_arrays(gdnn_context *ctx, int64_t count, const float *a, const float *b, float *sum) {
    pass p = {gdnn_array_kernels(ctx->isa), .a = a, .b = b, .result = sum};
    gdnn_for(ctx, count, GDNN_LINE, gdnn_pass_time(count, 3), add_range, &p);
}

static double peak_of_range(const void *job, gdnn_range range, int32_t part) {
    const pass *p = job;
    return p->kernels->peak(range.end - range.first, p->a + range.first);
}

double gdnn_bound(gdnn_context *ctx, int64_t count, const float *x) {
    pass p = {gdnn_array_kernels(ctx->isa), .a = x};
    return gdnn_sum(ctx, count, 4096, gdnn_pass_time(count, 1), peak_of_range, &p);
}

static void sum_columns(const void *job, gdnn_range range, int32_t part) {
    const pass *p = job;
    p->kernels->column_sums(p->rows, range.end - range.first, p->a + range.first, p->columns, p->add,
                            p->result + range.first);
}

void gdnn_column_sums(gdnn_context *ctx, int64_t rows, int64_t columns, const float *x, bool add,
                      float *sums) {
    pass p = {gdnn_array_kernels(ctx->isa), .a = x,    .result = sums, .rows = rows,
              .columns = columns,           .add = add};
    gdnn_for(ctx, columns, 4 * GDNN_LINE, gdnn_pass_time(rows * columns, 1), sum_columns, &p);
}
