#include "io/transfer.h"

#define CHUNK_FLOATS 65536    /* a quarter of a 1 MiB L2, to stay there between the copy and the transpose */
#define LONGEST_ROW (1 << 16) /* of which a chunk still takes a cache line's worth */

typedef struct array {
    const gdnn_parameter *parameter;
    float *data;
    const gdnn_stored *stored; /* when loading */
} array;

void gdnn_transfer_release(gdnn_transfer *transfer) {
    gdnn_deallocate(transfer->ctx, transfer->arrays.data);
    gdnn_deallocate(transfer->ctx, transfer->chunk.data);
    json_decref(transfer->header);
}

/* Rows go in and out of panels fastest GDNN_LINE at a time. */
static int64_t chunk_floats(const gdnn_parameter *parameter) {
    const int64_t row = gdnn_shape_span(&parameter->shape, 1, parameter->shape.rank);
    if (parameter->layout == GDNN_AS_PUBLIC || !row || row > LONGEST_ROW)
        return gdnn_min(parameter->count, CHUNK_FLOATS);
    return gdnn_min(parameter->count, gdnn_round_up(CHUNK_FLOATS, GDNN_LINE * row));
}

static gdnn_status list(gdnn_transfer *t, array item, size_t element_size) {
    const size_t bytes = gdnn_bytes(chunk_floats(item.parameter), element_size > 4 ? element_size : 4);
    GDNN_TRY(gdnn_buffer_reserve(t->ctx, t->ctx, &t->chunk, bytes, 0, "converting a tensor"));
    GDNN_TRY(
        gdnn_buffer_extend(t->ctx, &t->arrays, t->count * sizeof item, sizeof item, "a list of tensors"));
    ((array *)t->arrays.data)[t->count++] = item;
    return GDNN_OK;
}

static size_t saved_size(const gdnn_parameter *parameter) {
    return parameter->is_counter ? sizeof(int64_t) : sizeof(float);
}

gdnn_status gdnn_plan_save(gdnn_transfer *t, const char *name, const gdnn_parameter *parameter,
                           const float *data) {
    if (!strcmp(name, "__metadata__"))
        return gdnn_invalid(t->ctx, "a file cannot hold a tensor named %s", name);
    const json_int_t first = t->data_bytes;
    t->data_bytes += parameter->count * (int64_t)saved_size(parameter);
    GDNN_TRY(gdnn_json_add(t->ctx, t->header, name,
                           json_pack("{s:s, s:o, s:[II]}", "dtype", parameter->is_counter ? "I64" : "F32",
                                     "shape", gdnn_json_list(&parameter->shape), "data_offsets", first,
                                     (json_int_t)t->data_bytes)));
    return list(t, (array){parameter, (float *)data, NULL}, saved_size(parameter));
}

gdnn_status gdnn_plan_load(gdnn_transfer *t, const gdnn_stored *stored, const gdnn_parameter *parameter,
                           float *data) {
    return list(t, (array){parameter, data, stored}, gdnn_element_size(stored->type));
}

static void counts_to_integers(int64_t count, char *data) {
    while (count--) {
        float value;
        memcpy(&value, data + 4 * count, sizeof value);
        memcpy(data + 8 * count, &(int64_t){value > -0x1p63F && value < 0x1p63F ? (int64_t)value : 0}, 8);
    }
}

static bool write_array(const gdnn_transfer *t, const array *a, gdnn_sink *sink) {
    const gdnn_parameter *p = a->parameter;
    if (p->layout == GDNN_AS_PUBLIC && !p->is_counter)
        return gdnn_sink_write(sink, a->data, (size_t)p->count * sizeof(float));
    for (int64_t first = 0, most = chunk_floats(p); first < p->count; first += most) {
        const int64_t count = gdnn_min(most, p->count - first);
        gdnn_parameter_get(t->ctx->isa, p, a->data, first, count, t->chunk.data);
        if (p->is_counter) counts_to_integers(count, t->chunk.data);
        if (!gdnn_sink_write(sink, t->chunk.data, (size_t)count * saved_size(p))) return false;
    }
    return true;
}

typedef struct contents {
    const gdnn_transfer *transfer;
    gdnn_text header;
} contents;

static void produce(gdnn_sink *sink, const void *job) {
    const contents *c = job;
    gdnn_sink_write(sink, &(uint64_t){c->header.length}, 8);
    bool writing = gdnn_sink_write(sink, c->header.buffer.data, c->header.length);
    for (size_t i = 0; writing && i < c->transfer->count; i++)
        writing = write_array(c->transfer, (const array *)c->transfer->arrays.data + i, sink);
}

gdnn_status gdnn_transfer_save(const gdnn_transfer *t, gdnn_destination to) {
    contents c = {t, {t->ctx, .length = 0}};
    gdnn_status status = gdnn_json_print(t->header, &c.header);
    if (!status) status = gdnn_text_append(&c.header, "       ", -c.header.length % 8); /* aligns the data */
    if (!status) {
        status = gdnn_json_check(t->ctx, "header", c.header.buffer.data, c.header.length);
        if (status) gdnn_locate(t->ctx, "the file could not be read back");
    }
    if (!status) status = gdnn_deliver(t->ctx, to, 8 + (int64_t)c.header.length + t->data_bytes, produce, &c);
    gdnn_deallocate(t->ctx, c.header.buffer.data);
    return status;
}

static gdnn_status read_array(const gdnn_transfer *t, const array *a, const gdnn_file *file) {
    const gdnn_parameter *p = a->parameter;
    if (p->layout == GDNN_AS_PUBLIC && !strcmp(a->stored->type->name, "F32"))
        return gdnn_file_read(file, a->stored, 0, p->count, a->data);
    for (int64_t first = 0, most = chunk_floats(p); first < p->count; first += most) {
        const int64_t count = gdnn_min(most, p->count - first);
        GDNN_TRY(gdnn_file_read(file, a->stored, first, count, t->chunk.data));
        gdnn_elements_to_floats(a->stored->type, count, t->chunk.data);
        gdnn_parameter_put(t->ctx->isa, p, a->data, first, count, t->chunk.data);
    }
    return GDNN_OK;
}

gdnn_status gdnn_transfer_load(const gdnn_transfer *t, const gdnn_file *file) {
    for (size_t i = 0; i < t->count; i++) {
        const array *a = (const array *)t->arrays.data + i;
        if (a->data == a->parameter->values) gdnn_parameter_changed((gdnn_parameter *)a->parameter);
        GDNN_TRY(read_array(t, a, file));
    }
    return GDNN_OK;
}
