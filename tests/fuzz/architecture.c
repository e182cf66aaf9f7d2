/* An input is a JSON list: an architecture, and then a shape for each input of the net, as {"reals": [2, 3]}
 * or
 * {"indices": [2]}. It becomes a file with the tensors that it calls for, whose model is loaded and run. */
#include "fuzz/mutate.h"

#include "io/architecture.h"
#include "net/catalog.h"

#include <stdlib.h>

#define FILE_BYTES (1 << 16)
#define MOST_TENSORS 64
#define MOST_INPUTS 4
#define MOST_ELEMENTS 2048 /* of an input */
#define MOST_OUTPUTS 16384

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    json_auto_t *input = json_loadb((char *)data, size, 0, NULL);
    if (!mutate_json(input, seed)) return LLVMFuzzerMutate(data, size, room);
    size = json_dumpb(input, (char *)data, room, JSON_COMPACT);
    return size <= room ? size : 0;
}

/* The file lasts until the next call. */
static gdnn_file *file_with(json_t *header) {
    static uint8_t bytes[FILE_BYTES];
    const size_t size = lay_out(header, FILE_BYTES / 4),
                 start = write_header(header, bytes, FILE_BYTES - size);
    memset(bytes + start, 0x3E, size); /* floats of 0.186 */
    gdnn_file *file = gdnn_file_wrap(ctx, bytes, (int64_t)(start + size));
    return loaded(file) ? file : NULL;
}

static void add_tensors(json_t *header) {
    gdnn_file *file = file_with(header);
    json_auto_t *records = NULL;
    gdnn_layer *model = NULL;
    if (file && !gdnn_architecture_read(file, &records)) gdnn_architecture_declare(file, records, &model);
    gdnn_catalog *catalog = model ? gdnn_catalog_create(ctx, model) : NULL;
    for (int64_t i = 0; catalog && i < gdnn_min(catalog->entry_count, MOST_TENSORS); i++) {
        const gdnn_entry *entry = &catalog->entries[i];
        json_object_set_new(
            header, entry->name,
            json_pack("{s:s, s:o}", "dtype", "F32", "shape", gdnn_json_list(&entry->parameter->shape)));
    }
    gdnn_catalog_free(ctx, catalog);
    gdnn_layer_free(model);
    gdnn_file_free(file);
}

static gdnn_tensor *make_input(const json_t *json) {
    const json_t *indices = json_object_get(json, "indices");
    gdnn_shape shape;
    if (gdnn_json_read_list(ctx, "", indices ? indices : json_object_get(json, "reals"), &shape) ||
        gdnn_shape_check(ctx, &shape))
        return NULL;
    int64_t room = 1; /* an empty tensor's other sizes make work too */
    for (int32_t axis = 0; axis < shape.rank; axis++)
        room *= gdnn_max(shape.size[axis], 1);
    if (room > MOST_ELEMENTS) return NULL;
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, indices ? GDNN_U8 : GDNN_F32, shape.rank, shape.size);
    if (tensor)
        memset(tensor->memory.data, indices ? 1 : 0x3E, tensor->count * gdnn_dtype_size(tensor->dtype));
    return tensor;
}

static void run(gdnn_layer *model, int32_t count, const gdnn_tensor *const *inputs) {
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_tensor *y = gdnn_tensor_empty(ctx), *gradient = gdnn_tensor_empty(ctx);
    gdnn_tensor *input_gradients[MOST_INPUTS] = {gdnn_tensor_dtype(*inputs) == GDNN_F32 ? gradient : NULL};
    if (net && !gdnn_summary(net, count, inputs, y) && !gdnn_predict_many(net, count, inputs, 1, &y) &&
        gdnn_tensor_count(y) <= MOST_OUTPUTS && !gdnn_forward_many(net, count, inputs, 1, &y, 0)) {
        const gdnn_status status =
            gdnn_backward_many(net, 1, (const gdnn_tensor *[]){y}, count, input_gradients, 0);
        REQUIRE(!status || status == GDNN_OUT_OF_MEMORY);
    }
    gdnn_tensor_free(gradient);
    gdnn_tensor_free(y);
    gdnn_net_free(net);
}

static void use(gdnn_layer *model, const json_t *input) {
    require_round_trip(model);
    gdnn_tensor *inputs[MOST_INPUTS] = {0};
    const int32_t count = (int32_t)gdnn_min((int64_t)json_array_size(input) - 1, MOST_INPUTS);
    for (int32_t i = 0; i < count; i++)
        inputs[i] = make_input(json_array_get(input, i + 1));
    run(model, count, (const gdnn_tensor *const *)inputs);
    for (int32_t i = 0; i < count; i++)
        gdnn_tensor_free(inputs[i]);
}

/* An input that is not JSON stands as the architecture itself. */
static json_t *architecture_of(const json_t *input, const uint8_t *data, size_t size) {
    char *text = json_dumps(json_array_get(input, 0), JSON_COMPACT);
    json_t *string = text ? json_string(text) : json_stringn((const char *)data, size);
    free(text);
    return string;
}

void fuzz(const uint8_t *data, size_t size) {
    json_auto_t *input = json_loadb((const char *)data, size, 0, NULL);
    json_auto_t *header =
        json_pack("{s:{s:o}}", GDNN_METADATA, GDNN_ARCHITECTURE_KEY, architecture_of(input, data, size));
    if (!header) return;
    add_tensors(header);
    gdnn_file *file = file_with(header);
    gdnn_layer *model = gdnn_load_model(file);
    if (file && loaded(model)) use(model, input);
    gdnn_layer_free(model);
    gdnn_file_free(file);
}
