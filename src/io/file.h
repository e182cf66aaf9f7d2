/* A safetensors file: the length of its header in 8 bytes, the header in JSON, and the tensors end to end. */
#pragma once

#include "io/elements.h"
#include "io/parse.h"

#include <string.h>

#define GDNN_MAX_HEADER_BYTES (16 << 20)
#define GDNN_FORMAT_VERSION "1"
#define GDNN_METADATA "__metadata__"
#define GDNN_KEY_PREFIX "gdnn."    /* of gdnn's own metadata */
#define GDNN_TENSOR_PREFIX "gdnn:" /* of tensors that are not the model's: no layer's name has a colon */

static inline bool gdnn_starts_with(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}

typedef struct gdnn_stored {
    const char *name;
    const gdnn_element_type *type;
    gdnn_shape shape;
    int64_t first, end; /* bytes, from the start of the data */
} gdnn_stored;

struct gdnn_file {
    gdnn_context *ctx;
    gdnn_source source;
    int64_t data_offset;
    json_t *metadata;     /* or NULL */
    gdnn_stored *tensors; /* by name */
    char *tensor_names;
    size_t tensor_count;
    gdnn_text mismatches;
    char name[]; /* for messages */
};

/* Returns NULL for what is not there. */
const gdnn_stored *gdnn_file_find(const gdnn_file *file, const char *name);

/* Reads `count` elements, as they are stored, from element `first` on. */
gdnn_status gdnn_file_read(const gdnn_file *file, const gdnn_stored *tensor, int64_t first, int64_t count,
                           void *to);

/* The elements where they lie, if they are aligned floats in the host's memory, or else NULL. */
const float *gdnn_file_floats(const gdnn_file *file, const gdnn_stored *tensor);

/* Parses the JSON under one of gdnn's metadata keys. If there is none, the message is `if_absent`. */
gdnn_status gdnn_file_section(const gdnn_file *file, const char *key, const char *if_absent,
                              json_t **section);

/* Passes `status` on, after putting the file's name in front of a failure's message. */
gdnn_status gdnn_in_file(const gdnn_file *file, gdnn_status status);
