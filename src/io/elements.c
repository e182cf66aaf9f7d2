#include "io/elements.h"

#include <string.h>

static const gdnn_element_type types[] = {
    {"F32", 32, 'f', GDNN_F32},
    {"F64", 64, 'f', GDNN_F64},
    {"F16", 16, 'f', GDNN_F32},
    {"BF16", 16, 'B', GDNN_F32},
    {"I64", 64, 'i', GDNN_I64},
    {"I32", 32, 'i', GDNN_I32},
    {"I16", 16, 'i', GDNN_I32},
    {"I8", 8, 'i', GDNN_I32},
    {"U64", 64, 'u', GDNN_I64},
    {"U32", 32, 'u', GDNN_I64},
    {"U16", 16, 'u', GDNN_I32},
    {"U8", 8, 'u', GDNN_U8},
    {"BOOL", 8, 'b', GDNN_U8},
    {"C64", 64, 0, 0},
    {"F8_E4M3", 8, 0, 0},
    {"F8_E5M2", 8, 0, 0},
    {"F8_E4M3FNUZ", 8, 0, 0},
    {"F8_E5M2FNUZ", 8, 0, 0},
    {"F8_E8M0", 8, 0, 0},
    {"F6_E2M3", 6, 0, 0},
    {"F6_E3M2", 6, 0, 0},
    {"F4", 4, 0, 0},
    {0},
};

const gdnn_element_type *gdnn_element_named(const char *name) {
    for (const gdnn_element_type *type = types; type->name; type++)
        if (!strcmp(type->name, name)) return type;
    return NULL;
}

const gdnn_element_type *gdnn_element_of_family(char family, int64_t size) {
    for (const gdnn_element_type *type = types; type->dtype; type++)
        if (type->family == family && type->bits / 8 == size) return type;
    return NULL;
}

static inline uint32_t float_bits_of_half(uint32_t half) {
    const uint32_t sign = (half & 0x8000) << 16, magnitude = half & 0x7FFF;
    const float tiny = (float)(int32_t)magnitude * 0x1p-24F;
    uint32_t tiny_bits;
    memcpy(&tiny_bits, &tiny, sizeof tiny);
    const uint32_t bias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15; /* infinity and NaN stay so */
    return sign | (magnitude < 0x400 ? tiny_bits : (magnitude << 13) + (bias << 23));
}

/* In blocks of a fixed size, which compilers vectorise, and from the end, since the elements grow. */
static void widen_halves(bool is_bfloat, int64_t count, uint8_t *data) {
    enum { BLOCK = 256 };
    uint16_t halves[BLOCK] = {0};
    uint32_t floats[BLOCK];
    while (count) {
        const size_t taken = (size_t)gdnn_min(count, BLOCK);
        count -= (int64_t)taken;
        memcpy(halves, data + 2 * count, 2 * taken);
        if (is_bfloat)
            for (int i = 0; i < BLOCK; i++)
                floats[i] = (uint32_t)halves[i] << 16;
        else
            for (int i = 0; i < BLOCK; i++)
                floats[i] = float_bits_of_half(halves[i]);
        memcpy(data + 4 * count, floats, 4 * taken);
    }
}

static void narrow_doubles(int64_t count, uint8_t *data) {
    for (int64_t i = 0; i < count; i++) {
        double wide;
        memcpy(&wide, data + 8 * i, sizeof wide);
        memcpy(data + 4 * i, &(float){(float)wide}, sizeof(float));
    }
}

static int64_t integer_at(const gdnn_element_type *type, const uint8_t *data, int64_t i) {
    uint64_t value = 0;
    memcpy(&value, data + (size_t)i * gdnn_element_size(type), gdnn_element_size(type));
    const uint64_t sign = type->family == 'i' ? (uint64_t)1 << (type->bits - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

void gdnn_elements_to_floats(const gdnn_element_type *type, int64_t count, void *data) {
    if (!gdnn_is_real(type->dtype)) {
        for (int64_t n = 0; n < count; n++) {
            const int64_t i = type->bits < 32 ? count - 1 - n : n;
            memcpy((char *)data + 4 * i, &(float){(float)integer_at(type, data, i)}, sizeof(float));
        }
    } else if (type->bits == 16) {
        widen_halves(type->family == 'B', count, data);
    } else if (type->bits == 64) {
        narrow_doubles(count, data);
    }
}

void gdnn_elements_swap_bytes(const gdnn_element_type *type, gdnn_tensor *tensor) {
    uint8_t *data = tensor->memory.data;
    const size_t size = gdnn_element_size(type), bytes = (size_t)tensor->count * size;
    for (size_t at = 0; size > 1 && at < bytes; at += size)
        for (size_t low = at, high = at + size - 1; low < high; low++, high--) {
            const uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
}

gdnn_status gdnn_elements_widen(gdnn_context *ctx, const gdnn_element_type *type, gdnn_tensor *tensor) {
    uint8_t *data = tensor->memory.data;
    const size_t size = gdnn_dtype_size(type->dtype);
    if (type->dtype == GDNN_F32) gdnn_elements_to_floats(type, tensor->count, data);
    if (gdnn_is_real(type->dtype) || !strcmp(type->name, gdnn_dtype_name(type->dtype))) return GDNN_OK;
    for (int64_t i = tensor->count; i--;) {
        int64_t value = integer_at(type, data, i);
        if (type->family == 'u' && value < 0)
            return gdnn_fail(ctx, GDNN_BAD_FORMAT, "holds %" PRIu64 ", which is too large for I64",
                             (uint64_t)value);
        if (type->family == 'b') value = value != 0;
        memcpy(data + (size_t)i * size, &value, size);
    }
    return GDNN_OK;
}
