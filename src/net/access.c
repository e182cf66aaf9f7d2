/* The host's access to parameters and gradients, by name and flat. */
#include "core/convert.h"
#include "core/float_mode.h"
#include "net/catalog.h"
#include "net/children.h"

#include <string.h>

#define CHUNK 1024 /* floats on the stack, on their way to or from F64 */

typedef enum side { VALUES, GRADIENT } side;

static void copy_out(gdnn_isa isa, const gdnn_parameter *parameter, side which, gdnn_tensor *to, int64_t at) {
    const float *stored = which == VALUES ? parameter->values : parameter->gradient;
    const size_t size = gdnn_dtype_size(to->dtype);
    if (which == GRADIENT && !parameter->pending) {
        memset((char *)to->memory.data + (size_t)at * size, 0, (size_t)parameter->count * size);
    } else if (to->dtype == GDNN_F32) {
        gdnn_parameter_get(isa, parameter, stored, 0, parameter->count, gdnn_floats_of(to) + at);
    } else {
        for (int64_t first = 0; first < parameter->count; first += CHUNK) {
            float chunk[CHUNK];
            int64_t count = gdnn_min(CHUNK, parameter->count - first);
            gdnn_parameter_get(isa, parameter, stored, first, count, chunk);
            gdnn_store_floats(to, at + first, count, chunk);
        }
    }
}

static void copy_in(gdnn_isa isa, gdnn_parameter *parameter, side which, const gdnn_tensor *from,
                    int64_t at) {
    float *stored = which == VALUES ? parameter->values : parameter->gradient, chunk[CHUNK];
    const int64_t most = from->dtype == GDNN_F32 ? parameter->count : CHUNK;
    for (int64_t first = 0; first < parameter->count; first += most) {
        int64_t count = gdnn_min(most, parameter->count - first);
        gdnn_parameter_put(isa, parameter, stored, first, count,
                           gdnn_view_floats(from, at + first, count, chunk));
    }
    if (which == VALUES) {
        gdnn_parameter_changed(parameter);
    } else {
        parameter->pending = true;
        parameter->surely_finite = false;
        parameter->touched_count = -1;
    }
}

static gdnn_status refuse_name(gdnn_layer *layer, const char *name) {
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    if (!catalog->entry_count)
        return gdnn_invalid(layer->ctx, "there is no parameter \"%s\": the layer has none", name);
    return gdnn_invalid(layer->ctx, "there is no parameter \"%s\"; the names run from \"%s\" to \"%s\"", name,
                        catalog->entries[0].name, catalog->entries[catalog->entry_count - 1].name);
}

/* Not by the catalog, which a model that is still being built would have to make anew after each layer. */
static gdnn_status find(gdnn_layer *layer, const char *name, side which, gdnn_parameter **parameter) {
    if (!layer) return GDNN_INVALID_ARGUMENT;
    if (!name) return gdnn_null_pointer(layer->ctx, "name");
    *parameter = gdnn_find_parameter(layer, name);
    if (!*parameter) return refuse_name(layer, name);
    if (which == GRADIENT && (*parameter)->is_buffer)
        return gdnn_invalid(layer->ctx, "%s is a buffer, which has no gradient", name);
    return GDNN_OK;
}

static gdnn_status read_named(gdnn_layer *layer, const char *name, side which, gdnn_tensor *values) {
    GDNN_OWN_FLOAT_MODE;
    gdnn_parameter *parameter;
    GDNN_TRY(find(layer, name, which, &parameter));
    GDNN_TRY(gdnn_output_prepare(layer->ctx, values, "values", GDNN_F32, &parameter->shape));
    copy_out(layer->ctx->isa, parameter, which, values, 0);
    return GDNN_OK;
}

static gdnn_status write_named(gdnn_layer *layer, const char *name, side which, const gdnn_tensor *values) {
    GDNN_OWN_FLOAT_MODE;
    gdnn_parameter *parameter;
    GDNN_TRY(find(layer, name, which, &parameter));
    GDNN_TRY(gdnn_check_shaped(layer->ctx, values, name, &parameter->shape));
    if (which == GRADIENT) GDNN_TRY(gdnn_parameter_need_gradient(layer->ctx, parameter));
    copy_in(layer->ctx->isa, parameter, which, values, 0);
    return GDNN_OK;
}

static gdnn_status read_flat(gdnn_layer *layer, side which, gdnn_tensor *values) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    GDNN_TRY(gdnn_output_prepare(layer->ctx, values, "values", GDNN_F32,
                                 &(gdnn_shape){1, {catalog->weight_count}}));
    for (int64_t i = 0, at = 0; i < catalog->parameter_count;
         at += catalog->parameters[i++]->parameter->count)
        copy_out(layer->ctx->isa, catalog->parameters[i]->parameter, which, values, at);
    return GDNN_OK;
}

static gdnn_status write_flat(gdnn_layer *layer, side which, const gdnn_tensor *values) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    GDNN_TRY(gdnn_check_shaped(layer->ctx, values, "values", &(gdnn_shape){1, {catalog->weight_count}}));
    for (int64_t i = 0; which == GRADIENT && i < catalog->parameter_count; i++)
        GDNN_TRY(gdnn_parameter_need_gradient(layer->ctx, catalog->parameters[i]->parameter));
    for (int64_t i = 0, at = 0; i < catalog->parameter_count;
         at += catalog->parameters[i++]->parameter->count)
        copy_in(layer->ctx->isa, catalog->parameters[i]->parameter, which, values, at);
    return GDNN_OK;
}

gdnn_status gdnn_read_parameter(gdnn_layer *layer, const char *name, gdnn_tensor *values) {
    return read_named(layer, name, VALUES, values);
}

gdnn_status gdnn_write_parameter(gdnn_layer *layer, const char *name, const gdnn_tensor *values) {
    return write_named(layer, name, VALUES, values);
}

gdnn_status gdnn_read_gradient(gdnn_layer *layer, const char *name, gdnn_tensor *values) {
    return read_named(layer, name, GRADIENT, values);
}

gdnn_status gdnn_write_gradient(gdnn_layer *layer, const char *name, const gdnn_tensor *values) {
    return write_named(layer, name, GRADIENT, values);
}

gdnn_status gdnn_read_flat_parameters(gdnn_layer *layer, gdnn_tensor *values) {
    return read_flat(layer, VALUES, values);
}

gdnn_status gdnn_write_flat_parameters(gdnn_layer *layer, const gdnn_tensor *values) {
    return write_flat(layer, VALUES, values);
}

gdnn_status gdnn_read_flat_gradients(gdnn_layer *layer, gdnn_tensor *values) {
    return read_flat(layer, GRADIENT, values);
}

gdnn_status gdnn_write_flat_gradients(gdnn_layer *layer, const gdnn_tensor *values) {
    return write_flat(layer, GRADIENT, values);
}

gdnn_status gdnn_discard_gradients(gdnn_layer *layer) {
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    for (int64_t i = 0; i < catalog->entry_count; i++)
        gdnn_parameter_settle(catalog->entries[i].parameter);
    return GDNN_OK;
}

gdnn_status gdnn_parameter_count(gdnn_layer *layer, int64_t *count) {
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    if (!count) return gdnn_null_pointer(layer->ctx, "count");
    *count = catalog->parameter_count;
    return GDNN_OK;
}

gdnn_status gdnn_weight_count(gdnn_layer *layer, int64_t *count) {
    GDNN_TRY(gdnn_parameter_count(layer, count));
    *count = layer->catalog->weight_count;
    return GDNN_OK;
}

gdnn_status gdnn_parameter_name(gdnn_layer *layer, int64_t index, const char **name) {
    int64_t count;
    GDNN_TRY(gdnn_parameter_count(layer, &count));
    if (!name) return gdnn_null_pointer(layer->ctx, "name");
    if (index < 0 || index >= count)
        return gdnn_invalid(layer->ctx, "there is no parameter %" PRId64 " among %" PRId64, index, count);
    *name = layer->catalog->parameters[index]->name;
    return GDNN_OK;
}
