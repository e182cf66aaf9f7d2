/* The types of element that files hold, and their conversion to those of tensors. */
#pragma once

#include "core/error.h"
#include "core/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files need a little-endian CPU: build with IO=0");

typedef struct gdnn_element_type {
    const char *name; /* in safetensors */
    int32_t bits;
    char family;   /* NumPy's letter: f, i, u or b; or B for bfloat16 */
    int32_t dtype; /* what it is read as, or 0 if it cannot be */
} gdnn_element_type;

/* These return NULL for an unknown type. */
const gdnn_element_type *gdnn_element_named(const char *name);
const gdnn_element_type *gdnn_element_of_family(char family, int64_t size);

static inline size_t gdnn_element_size(const gdnn_element_type *type) {
    return (size_t)type->bits / 8;
}

/* Turns `count` elements at `data` into floats, in place. There must be room for either. */
void gdnn_elements_to_floats(const gdnn_element_type *type, int64_t count, void *data);

/* Reverses the bytes of each element that was read into the start of a tensor's data. */
void gdnn_elements_swap_bytes(const gdnn_element_type *type, gdnn_tensor *tensor);

/* Turns the elements that were read into the start of a tensor's data into its own type. */
gdnn_status gdnn_elements_widen(gdnn_context *ctx, const gdnn_element_type *type, gdnn_tensor *tensor);
