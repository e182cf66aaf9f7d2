/* Copying a model. The original is only read, so it may belong to another context. */
#include "core/random.h"
#include "net/walk.h"

#include <string.h>

typedef struct pair {
    const gdnn_layer *original;
    gdnn_layer *copy;
} pair;

/* An open hash table of the layers copied so far, by which shared ones stay shared. */
typedef struct copies {
    pair *pairs;
    uint64_t mask;
} copies;

static pair *pair_of(const copies *known, const gdnn_layer *original) {
    uint64_t hash = gdnn_random_bits((uintptr_t)original, 0);
    while (known->pairs[hash &= known->mask].original && known->pairs[hash].original != original)
        hash++;
    return &known->pairs[hash];
}

static gdnn_layer *copy_of(gdnn_context *ctx, const copies *known, const gdnn_layer *original);

static gdnn_status copy_contents(const copies *known, const gdnn_layer *original, gdnn_layer *copy) {
    GDNN_TRY(gdnn_layer_allocate(copy));
    for (int32_t i = 0; i < copy->parameter_count; i++) {
        const gdnn_parameter *from = &original->parameters[i];
        memcpy(copy->parameters[i].values, from->values, (size_t)from->stored * sizeof(float));
        copy->parameters[i].frozen = from->frozen;
    }
    for (int32_t i = 0; i < original->child_count; i++) {
        const gdnn_child *child = &original->children[i];
        GDNN_TRY(gdnn_add_child(copy, child->name, copy_of(copy->ctx, known, child->layer), child->sources));
    }
    return GDNN_OK;
}

static gdnn_layer *copy_of(gdnn_context *ctx, const copies *known, const gdnn_layer *original) {
    pair *found = pair_of(known, original);
    if (found->original) return gdnn_layer_retain(found->copy);
    gdnn_layer *copy = gdnn_layer_declare(ctx, original->kind, original->config);
    *found = (pair){original, copy};
    if (!copy || !copy_contents(known, original, copy)) return copy;
    gdnn_layer_free(copy);
    return gdnn_no_handle(ctx);
}

/* Keeps the table at most half full, should every layer be distinct. */
static gdnn_status widen(void *user, const gdnn_path *path, gdnn_layer *layer) {
    copies *known = user;
    if (known->mask <= 2 * (uint64_t)path->visits) known->mask = 2 * known->mask + 1;
    return GDNN_OK;
}

gdnn_layer *gdnn_clone(gdnn_context *ctx, gdnn_layer *layer) {
    if (!ctx) return NULL;
    GDNN_OWN_FLOAT_MODE;
    copies known = {.mask = 1};
    if (gdnn_check_model(ctx, layer) || gdnn_walk(ctx, layer, widen, &known)) return gdnn_no_handle(ctx);
    known.pairs = gdnn_new(ctx, (size_t)(known.mask + 1) * sizeof(pair), "a clone");
    gdnn_layer *copy = known.pairs ? copy_of(ctx, &known, layer) : NULL;
    gdnn_deallocate(ctx, known.pairs);
    return copy;
}
