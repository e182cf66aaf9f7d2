#include "hard/random_graph.h"

#include "net/catalog.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    uint64_t seed;
    const random_model *model;
} first_subject;

int seed_count(void) {
    const char *given = getenv("TEST_CASES");
    if (given) return (int)strtol(given, NULL, 10);
#ifdef SANITIZED
    return USUAL_SEEDS / 10;
#else
    return USUAL_SEEDS;
#endif
}

uint64_t first_seed(void) {
    const char *given = getenv("TEST_SEED");
    return given ? strtoull(given, NULL, 10) : 0;
}

void refute(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nseed %" PRIu64 ": %s\n", first_subject.seed, message);
    print_model(first_subject.model);
    ck_abort_msg("TEST_SEED=%" PRIu64 ": %s", first_subject.seed, message);
    abort();
}

static gdnn_context *context_for(setup where) {
    gdnn_context *context = KEEP(counted_context());
    OK(gdnn_context_set(context, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    OK(gdnn_context_set(context, GDNN_THREADS, gdnn_max(1, where.threads)));
    return gdnn_context_set(context, GDNN_KERNELS, where.kernels) ? NULL : context;
}

bool can_run(setup where) {
    const gdnn_context *context = context_for(where);
    return context && (where.precision == GDNN_FLOAT32 || gdnn_context_has_bfloat16(context));
}

setup either_precision(uint64_t seed) {
    const setup rounding = {.precision = GDNN_BFLOAT16};
    return seed % 3 == 0 && can_run(rounding) ? rounding : (setup){0};
}

subject make_subject(recipe r, setup where) {
    subject s = {.context = context_for(where)};
    s.model = draw_model(s.context, r);
    s.layer = s.model->whole.layer;
    if (!first_subject.model || first_subject.seed != r.seed) {
        first_subject.seed = r.seed;
        first_subject.model = s.model;
        if (seed_count() == 1) print_model(s.model);
    }
    s.net = gdnn_net_create(s.context, s.layer);
    MUST(&s, gdnn_net_set(s.net, GDNN_PRECISION, where.precision));
    KEEP(s.net);
    return s;
}

batch draw_batch(const random_model *model, int64_t rows) {
    const piece *whole = &model->whole;
    batch b = {0};
    for (int32_t i = 0; i < whole->input_count; i++) {
        b.x[i] = draw_values(whole->inputs[i], rows, model->dtypes[i]);
        b.wants_dx[i] = !whole->inputs[i].limit && !one_in(3);
    }
    const int64_t surely = random_below(whole->output_count);
    for (int32_t i = 0; i < whole->output_count; i++)
        if (i == surely || !one_in(5)) b.dy[i] = draw_values(whole->outputs[i], rows, GDNN_F32);
    return b;
}

gdnn_tensor *note(record *r, gdnn_tensor *values, const char *format, ...) {
    struct result *result = keep(calloc(1, sizeof *result), (void (*)(void))free);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->name, sizeof result->name, format, arguments);
    va_end(arguments);
    *(r->last ? &r->last->next : &r->first) = result;
    r->last = result;
    result->values = values;
    return values;
}

void note_outputs(record *r, const subject *s, const batch *b, int32_t flags) {
    const int32_t inputs = s->model->whole.input_count, outputs = s->model->whole.output_count;
    gdnn_tensor *y[GDNN_MAX_PORTS];
    for (int32_t i = 0; i < outputs; i++)
        y[i] = note(r, empty_tensor(), "output %d", i);
    if (flags == PREDICTING)
        MUST(s, gdnn_predict_many(s->net, inputs, READ_ONLY(b->x), outputs, y));
    else
        MUST(s, gdnn_forward_many(s->net, inputs, READ_ONLY(b->x), outputs, y, flags));
}

static const gdnn_catalog *catalog_of(const subject *s) {
    const gdnn_catalog *catalog;
    MUST(s, gdnn_catalog_of(s->layer, &catalog));
    return catalog;
}

void note_gradients(record *r, const subject *s, const batch *b) {
    const int32_t inputs = s->model->whole.input_count, outputs = s->model->whole.output_count;
    gdnn_tensor *dx[GDNN_MAX_PORTS];
    for (int32_t i = 0; i < inputs; i++)
        dx[i] = b->wants_dx[i] ? note(r, empty_tensor(), "the gradient of input %d", i) : NULL;
    MUST(s, gdnn_backward_many(s->net, outputs, READ_ONLY(b->dy), inputs, dx, 0));
    const gdnn_catalog *catalog = catalog_of(s);
    for (int64_t i = 0; i < catalog->parameter_count; i++) {
        const char *name = catalog->parameters[i]->name;
        MUST(s, gdnn_read_gradient(s->layer, name, note(r, empty_tensor(), "the gradient of %s", name)));
    }
    MUST(s, gdnn_discard_gradients(s->layer));
}

void note_weights(record *r, const subject *s) {
    const gdnn_catalog *catalog = catalog_of(s);
    for (const gdnn_entry *entry = catalog->entries; entry < catalog->entries + catalog->entry_count; entry++)
        if (!entry->repeated)
            MUST(s, gdnn_read_parameter(s->layer, entry->name, note(r, empty_tensor(), "%s", entry->name)));
}

void expect_same(const record *actual, const record *expected, bool any_zero, const char *what) {
    const struct result *a = actual->first, *e = expected->first;
    for (; a && e && gdnn_tensor_count(a->values) == gdnn_tensor_count(e->values); a = a->next, e = e->next) {
        const float *x = floats(a->values), *y = floats(e->values);
        for (int64_t i = 0, count = gdnn_tensor_count(a->values); i < count; i++)
            if (x[i] != y[i] || !isfinite(x[i]) || (!any_zero && !signbit(x[i]) != !signbit(y[i])))
                refute("%s, %s[%" PRId64 "] is %.9g, expected %.9g", what, a->name, i, x[i], y[i]);
    }
    if (a || e) refute("%s, the results part ways at %s", what, (a ? a : e)->name);
}
