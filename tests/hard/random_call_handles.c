/* The pools of handles, and a hash of each aspect of each handle. The hashes look inside the handles, since
 * calls that read them could fail, and would disturb them. */
#include "hard/random_call.h"

#include "losses/loss.h"
#include "optim/optimizer.h"

enum { POOL_SIZE = 4, MOST_IN_A_CALL = 4 * GDNN_MAX_PORTS, MOST_HASHED = 4096 /* bytes of an array */ };

typedef struct hashes {
    uint64_t of[ASPECTS];
} hashes;

typedef struct held {
    void *handle;
    gdnn_context *owner;
    hashes seen;
} held;

static struct pool {
    held list[POOL_SIZE + MOST_IN_A_CALL]; /* the newest last */
    int count;
    bool has_chosen; /* in this call */
    void *chosen;
} pools[HANDLE_KINDS];

#define FOR_EACH_HELD(kind, entry)                          \
    for (handle_kind kind = 0; kind < HANDLE_KINDS; kind++) \
        for (held *entry = pools[kind].list; entry < pools[kind].list + pools[kind].count; entry++)

static void hash_word(hashes *h, int aspect, uint64_t word) {
    uint64_t *hash = &h->of[__builtin_ctz(aspect)];
    *hash = (*hash ^ *hash >> 29 ^ word) * 0x9E3779B97F4A7C15U + 1;
}

static void hash_bytes(hashes *h, int aspect, const void *data, size_t bytes) {
    uint64_t sum = 0, word;
    size_t at = 0;
    for (; data && at + sizeof word <= bytes && at < MOST_HASHED; at += sizeof word) {
        memcpy(&word, (const char *)data + at, sizeof word);
        sum = (sum ^ sum >> 29 ^ word) * 0x9E3779B97F4A7C15U;
    }
    for (; data && at < bytes && at < MOST_HASHED; at++)
        sum = sum * 257 + ((const uint8_t *)data)[at];
    hash_word(h, aspect, sum); /* zeros hash as no array does */
}

static void hash_layer(hashes *h, const gdnn_layer *layer) {
    hash_bytes(h, SETTINGS, layer->config, layer->kind->config_size);
    for (const gdnn_parameter *p = layer->parameters; p && p < layer->parameters + layer->parameter_count;
         p++) {
        hash_word(h, SETTINGS, p->frozen);
        hash_bytes(h, p->is_buffer ? BUFFERS : WEIGHTS, p->values, p->stored * sizeof(float));
        if (p->is_buffer || !p->pending) continue;
        hash_word(h, GRADIENTS, (uintptr_t)p);
        hash_bytes(h, GRADIENTS, p->gradient, p->stored * sizeof(float));
    }
    for (int32_t i = 0; i < layer->child_count; i++)
        hash_layer(h, layer->children[i].layer);
}

static void hash_tensor(hashes *h, const gdnn_tensor *tensor) {
    hash_word(h, OUTPUTS, tensor->dtype);
    hash_bytes(h, OUTPUTS, tensor->shape.size, tensor->shape.rank * sizeof(int64_t));
    hash_bytes(h, OUTPUTS, tensor->memory.data, tensor->count * gdnn_dtype_size(tensor->dtype));
}

static void hash_net(hashes *h, const gdnn_net *net) {
    hash_layer(h, net->layer);
    hash_word(h, SETTINGS, net->precision * 2 + net->states.carried);
    for (int32_t i = 0; i < net->states.count; i++) {
        const gdnn_state *state = &net->states.list[i];
        const gdnn_shape shape = gdnn_state_shape(state->op->config, gdnn_max(0, state->batch));
        hash_word(h, STATES, state->batch * 2 + state->written);
        hash_bytes(h, STATES, state->values.data, gdnn_shape_count(&shape) * sizeof(float));
    }
}

static void hash_loss(hashes *h, const gdnn_loss *loss) {
    hash_bytes(h, SETTINGS, loss->settings, sizeof loss->settings);
    hash_bytes(h, SETTINGS, loss->class_weights, loss->class_count * sizeof(float));
}

static void hash_optimizer(hashes *h, const gdnn_optimizer *optimizer) {
    hash_layer(h, optimizer->layer);
    hash_bytes(h, SETTINGS, optimizer->settings, sizeof optimizer->settings);
    hash_word(h, SETTINGS, (uintptr_t)optimizer->group);
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++) {
        const gdnn_slot *slot = &optimizer->slots[i];
        hash_bytes(h, SETTINGS, (double[]){slot->rate_scale, slot->weight_decay}, 2 * sizeof(double));
        hash_word(h, STATES, slot->steps);
        for (int s = 0; s < GDNN_MAX_STATES; s++)
            hash_bytes(h, STATES, slot->update.state[s], slot->parameter->stored * sizeof(float));
    }
}

static void hash_keys(hashes *h, handle_kind kind, void *handle, int32_t first_key, int32_t last_key) {
    for (int32_t key = first_key; key <= last_key; key++) {
        int64_t value;
        const gdnn_status status =
            kind == CONTEXTS ? gdnn_context_get(handle, key, &value) : gdnn_batches_get(handle, key, &value);
        REQUIRE(!status, "key %d cannot be read", key);
        hash_word(h, SETTINGS, value);
    }
}

static hashes hashes_of(handle_kind kind, void *handle) {
    hashes h = {0};
    if (kind == CONTEXTS) hash_keys(&h, kind, handle, GDNN_SEED, GDNN_GEMM_BACKEND);
    if (kind == TENSORS) hash_tensor(&h, handle);
    if (kind == LEAVES || kind == CONTAINERS) hash_layer(&h, handle);
    if (kind == NETS) hash_net(&h, handle);
    if (kind == LOSSES) hash_loss(&h, handle);
    if (kind == OPTIMIZERS) hash_optimizer(&h, handle);
    if (kind == ORDERS) hash_keys(&h, kind, handle, GDNN_POSITION, GDNN_SHUFFLE_SEED);
    return h;
}

int observe_handles(void) {
    int effects = 0;
    FOR_EACH_HELD(kind, entry) {
        const hashes now = hashes_of(kind, entry->handle);
        for (int aspect = 0; aspect < ASPECTS; aspect++)
            effects |= (now.of[aspect] != entry->seen.of[aspect]) << aspect;
        entry->seen = now;
    }
    return effects;
}

void adopt_handle(handle_kind kind, void *handle, gdnn_context *owner) {
    if (handle) pools[kind].list[pools[kind].count++] = (held){handle, owner, hashes_of(kind, handle)};
}

gdnn_context *owner_of(const void *handle) {
    FOR_EACH_HELD(kind, entry) {
        if (entry->handle == handle) return entry->owner;
    }
    return NULL;
}

const gdnn_context *stray_failure(const gdnn_context *expected) {
    FOR_EACH_HELD(kind, entry) {
        if (entry->owner != expected && gdnn_error_status(entry->owner)) return entry->owner;
    }
    return NULL;
}

void clear_failures(void) {
    FOR_EACH_HELD(kind, entry) {
        if (gdnn_error_status(entry->owner)) gdnn_error_clear(entry->owner);
    }
}

void *any_handle(handle_kind kind) {
    return pools[kind].count ? pools[kind].list[draw_below(pools[kind].count)].handle : NULL;
}

void *the_handle(handle_kind kind) {
    struct pool *pool = &pools[kind];
    if (pool->has_chosen) return pool->chosen;
    pool->has_chosen = true;
    if (!pool->count) return pool->chosen = NULL;
    if (!slips()) return pool->chosen = pool->list[pool->count - 1].handle;
    return pool->chosen = one_in(3) ? NULL : any_handle(kind);
}

static void *take_at(struct pool *pool, int64_t index) {
    void *handle = pool->list[index].handle;
    memmove(pool->list + index, pool->list + index + 1, (--pool->count - index) * sizeof(held));
    return handle;
}

void *take_handle(handle_kind kind) {
    return pools[kind].count && !slips() ? take_at(&pools[kind], draw_below(pools[kind].count)) : NULL;
}

static void free_handle(handle_kind kind, void *handle) {
    if (kind == CONTEXTS) gdnn_context_free(handle);
    if (kind == TENSORS) gdnn_tensor_free(handle);
    if (kind == LEAVES || kind == CONTAINERS) gdnn_layer_free(handle);
    if (kind == NETS) gdnn_net_free(handle);
    if (kind == LOSSES) gdnn_loss_free(handle);
    if (kind == OPTIMIZERS) gdnn_optimizer_free(handle);
    if (kind == ORDERS) gdnn_batches_free(handle);
    if (kind == FILES) gdnn_file_free(handle);
}

void trim_pools(void) {
    for (handle_kind kind = 0; kind < HANDLE_KINDS; kind++) {
        struct pool *pool = &pools[kind];
        pool->has_chosen = false;
        while (pool->count > (kind == CONTEXTS ? 2 : POOL_SIZE))
            free_handle(kind, take_at(pool, draw_below(pool->count - 1)));
    }
}

void free_handles(void) {
    int left = 0;
    for (handle_kind kind = 0; kind < HANDLE_KINDS; kind++)
        left += pools[kind].count;
    while (left) {
        const handle_kind kind = draw_below(HANDLE_KINDS);
        left -= pools[kind].count;
        free_handle(kind, take_handle(kind));
        left += pools[kind].count;
    }
}
