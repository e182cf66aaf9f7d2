#include "hard/random_model_pieces.h"
#include "net/catalog.h"

#include <stdlib.h>

static const scale scales[] = {
    {5, 7, 5, 6, 300, 20000, NO_LAYER},             /* small, so that many cases cost little */
    {5, 7, 5, 6, 300, 20000, NO_LAYER},             /* again */
    {9, 35, 19, 9, 1500, 100000, NO_LAYER},         /* a vector or two */
    {45, 20, 7, 14, 2000, 100000, CONVOLUTIONS},    /* images side by side in the lanes */
    {20, 140, 70, 16, 9000, 3000000, NO_LAYER},     /* threads, blocks and Winograd's way */
    {700, 40, 18, 5, 300, 30000, NO_LAYER},         /* weight gradients that are summed in pieces */
    {6, 400, 140, 5, 20000, 2000000, DENSE_LAYERS}, /* weights that a fused step updates from their tiles */
};

static port draw_input(const scale *s) {
    const int64_t least_rank = s->favours == CONVOLUTIONS ? 3 : 2;
    port x = {(int32_t)random_between(least_rank, s->favours == DENSE_LAYERS && one_in(2) ? 2 : 4),
              .size = {-1}};
    const bool sequence = x.rank == 2 || (x.rank == 3 && s->favours != CONVOLUTIONS && one_in(2));
    for (int32_t axis = 1; axis < x.rank; axis++)
        if (sequence)
            x.size[axis] = draw_size(axis == x.rank - 1 ? s->width : 5 * s->side);
        else
            x.size[axis] = axis == 1 ? draw_size(s->channels) : random_between(1 + s->side / 4, s->side);
    return count_of(x) <= s->elements ? x : draw_input(s);
}

/* Outside a graph, a first layer that takes any of several counts of inputs is given the fewest. */
static bool gets_its_inputs(const piece *whole) {
    const gdnn_layer *first = whole->layer;
    while (!first->traits.least_inputs && first->child_count)
        first = first->children[0].layer;
    return whole->input_count == gdnn_max(1, first->traits.least_inputs);
}

/* Draws until there is something to train. */
static void draw_whole(generator *g, piece *whole) {
    for (int64_t weights = 0; !weights || !gets_its_inputs(whole);) {
        gdnn_layer_free(whole->layer);
        g->reusable_count = 0;
        g->leaves_left = (int)random_between(3, 14);
        const port x = draw_input(&g->scale);
        const bool looks_up = one_in(8);
        draw_piece(g, x, (rights){!looks_up, !looks_up, !g->recipe.one_output}, 0, whole);
        if (looks_up) {
            piece table;
            draw_embedding(g, x, &table);
            whole->layer = CHAIN(g->context, table.layer, whole->layer);
            whole->inputs[0] = table.inputs[0];
        }
        ck_assert_msg(!gdnn_weight_count(whole->layer, &weights), "%s", gdnn_error_message(g->context));
    }
}

/* Ones and zeros would hide a weight or a buffer that is left out, and put values right on kinks. */
static void unsettle(gdnn_layer *model, const gdnn_entry *entry) {
    const gdnn_parameter *p = entry->parameter;
    if (entry->repeated || p->initial_spread != 0 || p->is_counter) return;
    gdnn_tensor *values = random_tensor(p->shape.rank, p->shape.size);
    for (int64_t i = 0; i < p->count; i++)
        floats(values)[i] = p->initial_value + floats(values)[i] / 2;
    OK(gdnn_write_parameter(model, entry->name, values));
}

static void vary_parameters(random_model *model) {
    gdnn_layer *layer = model->whole.layer;
    const gdnn_catalog *catalog;
    OK(gdnn_catalog_of(layer, &catalog));
    const gdnn_parameter *spared = catalog->parameters[random_below(catalog->parameter_count)]->parameter;
    const int64_t frozen_from_start = one_in(5) ? random_below(catalog->entry_count) : 0;
    const bool scattered = one_in(4);
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        const gdnn_entry *entry = &catalog->entries[i];
        unsettle(layer, entry);
        if (entry->parameter->is_counter) model->least_batch = 3;
        if (entry->parameter != spared && (i < frozen_from_start || (scattered && one_in(3))))
            OK(gdnn_freeze(layer, entry->name, 1));
    }
}

static int32_t draw_dtype(port p, recipe r) {
    if (!p.limit) return !r.differentiable && one_in(6) ? GDNN_F64 : GDNN_F32;
    return one_in(2) ? GDNN_I32 : p.limit <= 256 && one_in(2) ? GDNN_U8 : GDNN_I64;
}

random_model *draw_model(gdnn_context *context, recipe r) {
    seed_random(r.seed);
    OK(gdnn_context_set(context, GDNN_SEED, (int64_t)r.seed));
    generator g = {context, r, .scale = scales[random_below(COUNT(scales))]};
    random_model *model = keep(calloc(1, sizeof *model), (void (*)(void))free);
    draw_whole(&g, &model->whole);
    KEEP(model->whole.layer);
    model->least_batch = 1;
    vary_parameters(model);
    for (int32_t i = 0; i < model->whole.input_count; i++)
        model->dtypes[i] = draw_dtype(model->whole.inputs[i], r);
    model->batch = gdnn_max(model->least_batch, one_in(4) ? g.scale.batch : draw_size(g.scale.batch));
    return model;
}

gdnn_tensor *draw_values(port p, int64_t batch, int32_t dtype) {
    p.size[0] = batch;
    if (!dtype) dtype = p.limit ? GDNN_I32 : GDNN_F32;
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, dtype, p.rank, p.size));
    void *data = gdnn_tensor_data(tensor);
    for (int64_t i = 0, count = gdnn_tensor_count(tensor); i < count; i++)
        switch (dtype) {
        case GDNN_F32: ((float *)data)[i] = random_float(); break;
        case GDNN_F64: ((double *)data)[i] = random_float(); break;
        case GDNN_I32: ((int32_t *)data)[i] = (int32_t)random_below(p.limit); break;
        case GDNN_I64: ((int64_t *)data)[i] = random_below(p.limit); break;
        default: ((uint8_t *)data)[i] = (uint8_t)random_below(p.limit);
        }
    return tensor;
}
