#include "io/transfer.h"

#define CHUNK_FLOATS 65536    /* a quarter of a 1 MiB L2, to stay there between the copy and the transpose */
#define LONGEST_ROW (1 << 16) /* of which a chunk still takes a cache line's worth */

typedef struct array {
    const gdnn_parameter *parameter; /* or NULL for indices */
    void *data;
    int64_t count;
    const gdnn_element_type *type; /* in the file */
    const gdnn_stored *stored;     /* when loading */
} array;

void gdnn_transfer_release(gdnn_transfer *transfer) {
    gdnn_deallocate(transfer->ctx, transfer->arrays.data);
    gdnn_deallocate(transfer->ctx, transfer->chunk.data);
    gdnn_deallocate(transfer->ctx, transfer->header.buffer.data);
}

/* Whether it has the same bytes in memory as in the file. */
static bool goes_as_it_is(const array *a) {
    return !a->parameter || (a->parameter->layout == GDNN_AS_PUBLIC && a->type == gdnn_element_named("F32"));
}

/* Rows go in and out of panels fastest GDNN_LINE at a time. */
static int64_t chunk_floats(const gdnn_parameter *parameter) {
    const int64_t row = gdnn_shape_span(&parameter->shape, 1, parameter->shape.rank);
    if (parameter->layout == GDNN_AS_PUBLIC || !row || row > LONGEST_ROW)
        return gdnn_min(parameter->count, CHUNK_FLOATS);
    return gdnn_min(parameter->count, gdnn_round_up(CHUNK_FLOATS, GDNN_LINE * row));
}

static gdnn_status list(gdnn_transfer *t, array a) {
    if (!goes_as_it_is(&a)) {
        const size_t bytes = gdnn_bytes(chunk_floats(a.parameter), a.type->bits > 32 ? 8 : sizeof(float));
        GDNN_TRY(gdnn_buffer_reserve(t->ctx, t->ctx, &t->chunk, bytes, 0, "converting a tensor"));
    }
    GDNN_TRY(gdnn_buffer_extend(t->ctx, &t->arrays, t->count * sizeof a, sizeof a, "a list of tensors"));
    ((array *)t->arrays.data)[t->count++] = a;
    return GDNN_OK;
}

/* Saving. */

/* Prints the header's next key. */
static gdnn_status begin_member(gdnn_transfer *t, const char *key) {
    return gdnn_json_print(&t->header, t->header.length ? "," : "{", json_string(key));
}

static gdnn_status add_entry(gdnn_transfer *t, const char *name, const gdnn_shape *shape, array a) {
    if (!strcmp(name, GDNN_METADATA))
        return gdnn_invalid(t->ctx, "a file cannot hold a tensor named %s", name);
    GDNN_TRY(begin_member(t, name));
    const json_int_t first = t->data_bytes, end = first + a.count * (int64_t)gdnn_element_size(a.type);
    GDNN_TRY(gdnn_json_print(&t->header, ":",
                             json_pack("{s:s, s:o, s:[II]}", "dtype", a.type->name, "shape",
                                       gdnn_json_list(shape), "data_offsets", first, end)));
    t->data_bytes = end;
    return list(t, a);
}

gdnn_status gdnn_plan_save(gdnn_transfer *t, const char *name, const gdnn_parameter *parameter,
                           const float *data) {
    const char *type = parameter->is_counter && data == parameter->values ? "I64" : "F32";
    return add_entry(t, name, &parameter->shape,
                     (array){parameter, (float *)data, parameter->count, gdnn_element_named(type), NULL});
}

gdnn_status gdnn_plan_save_indices(gdnn_transfer *t, const char *name, int64_t count,
                                   const int32_t *indices) {
    return add_entry(t, name, &(gdnn_shape){1, {count}},
                     (array){NULL, (int32_t *)indices, count, gdnn_element_named("I32"), NULL});
}

static void counts_to_integers(int64_t count, char *data) {
    while (count--) {
        float value;
        memcpy(&value, data + 4 * count, sizeof value);
        memcpy(data + 8 * count, &(int64_t){value > -0x1p63F && value < 0x1p63F ? (int64_t)value : 0}, 8);
    }
}

static bool write_array(const gdnn_transfer *t, const array *a, gdnn_sink *sink) {
    const size_t size = gdnn_element_size(a->type);
    if (goes_as_it_is(a)) return gdnn_sink_write(sink, a->data, (size_t)a->count * size);
    for (int64_t first = 0, most = chunk_floats(a->parameter); first < a->count; first += most) {
        const int64_t count = gdnn_min(most, a->count - first);
        gdnn_parameter_get(t->ctx->isa, a->parameter, a->data, first, count, t->chunk.data);
        if (a->type->dtype == GDNN_I64) counts_to_integers(count, t->chunk.data);
        if (!gdnn_sink_write(sink, t->chunk.data, (size_t)count * size)) return false;
    }
    return true;
}

static void produce(gdnn_sink *sink, const void *job) {
    const gdnn_transfer *t = job;
    gdnn_sink_write(sink, &(uint64_t){t->header.length}, 8);
    bool writing = gdnn_sink_write(sink, t->header.buffer.data, t->header.length);
    for (size_t i = 0; writing && i < t->count; i++)
        writing = write_array(t, (const array *)t->arrays.data + i, sink);
}

gdnn_status gdnn_transfer_save(gdnn_transfer *t, json_t *metadata, gdnn_destination to) {
    GDNN_TRY(begin_member(t, GDNN_METADATA));
    GDNN_TRY(gdnn_json_print(&t->header, ":", json_incref(metadata)));
    GDNN_TRY(gdnn_text_append(&t->header, "}       ", 8 - t->header.length % 8)); /* which aligns the data */
    if (t->header.length > GDNN_MAX_HEADER_BYTES)
        return gdnn_invalid(t->ctx, "the header would have %zu bytes, past the limit of %d", t->header.length,
                            GDNN_MAX_HEADER_BYTES);
    return gdnn_deliver(t->ctx, to, 8 + (int64_t)t->header.length + t->data_bytes, produce, t);
}

/* Loading. */

gdnn_status gdnn_plan_load(gdnn_transfer *t, const gdnn_stored *stored, const gdnn_parameter *parameter,
                           float *data) {
    return list(t, (array){parameter, data, parameter->count, stored->type, stored});
}

gdnn_status gdnn_plan_load_indices(gdnn_transfer *t, const gdnn_stored *stored, int32_t *indices) {
    return list(t, (array){NULL, indices, gdnn_shape_count(&stored->shape), stored->type, stored});
}

/* Comes before the read, so that even one that fails leaves a parameter that is safe to use. */
static void announce_change(gdnn_parameter *parameter, const void *data) {
    if (data == parameter->values) gdnn_parameter_changed(parameter);
    if (data != parameter->gradient) return;
    gdnn_parameter_settle(parameter);
    parameter->surely_finite = false;
    parameter->touched_count = -1;
}

static gdnn_status read_array(const gdnn_transfer *t, const array *a, const gdnn_file *file) {
    if (a->parameter) announce_change((gdnn_parameter *)a->parameter, a->data);
    if (goes_as_it_is(a)) return gdnn_file_read(file, a->stored, 0, a->count, a->data);
    const float *floats = gdnn_file_floats(file, a->stored);
    if (floats) {
        gdnn_parameter_put(t->ctx->isa, a->parameter, a->data, 0, a->count, floats);
        return GDNN_OK;
    }
    for (int64_t first = 0, most = chunk_floats(a->parameter); first < a->count; first += most) {
        const int64_t count = gdnn_min(most, a->count - first);
        GDNN_TRY(gdnn_file_read(file, a->stored, first, count, t->chunk.data));
        gdnn_elements_to_floats(a->type, count, t->chunk.data);
        gdnn_parameter_put(t->ctx->isa, a->parameter, a->data, first, count, t->chunk.data);
    }
    return GDNN_OK;
}

gdnn_status gdnn_transfer_load(const gdnn_transfer *t, const gdnn_file *file) {
    GDNN_TRY(gdnn_source_check_unchanged(&file->source));
    gdnn_status status = GDNN_OK;
    for (size_t i = 0; !status && i < t->count; i++)
        status = read_array(t, (const array *)t->arrays.data + i, file);
    if (status) gdnn_locate(t->ctx, "is only partly loaded");
    return status;
}
