/* Jansson gives libFuzzer no coverage, and few changes of bytes leave JSON valid. These change its tree. */
#pragma once

#include "fuzz/fuzz.h"

#include <jansson.h>

/* Changes a few values in a list or object, or in the JSON that one of its strings holds. Returns false if
 * the caller should change bytes instead, as it must now and then, and if `root` is NULL. */
bool mutate_json(json_t *root, unsigned seed);

/* Gives the entries of a safetensors header the offsets that their types and shapes call for, as far as they
 * can be read and fit in `most` bytes. Returns the bytes of data. */
size_t lay_out(json_t *header, size_t most);

/* Writes the start of a safetensors file, and gives its length, or 0 if it does not fit. */
size_t write_header(const json_t *header, uint8_t *to, size_t room);
