/* For tests that save and load. What is made here is freed or removed when the test ends. */
#pragma once

#include "support/tensors.h"

gdnn_file *keep_file(gdnn_file *file);

/* What gdnn_save_bytes() writes, and a file over such bytes. */
gdnn_tensor *saved(gdnn_layer *model, const gdnn_save_options *options);
gdnn_file *file_of(const gdnn_tensor *bytes);

/* The same file with the first `old` in its header replaced. In both, ' stands for a quote and ` for an
 * escaped one. */
gdnn_tensor *edited(const gdnn_tensor *bytes, const char *old, const char *replacement);

/* A file with this header, written in the same way, and `size` bytes of `data`, or of zeros if NULL. */
gdnn_tensor *handmade(const char *header, const void *data, int64_t size);

void expect_same_bytes(const gdnn_tensor *actual, const gdnn_tensor *expected);

/* A path in a folder of its own. The test fails if it leaves any other file there. */
const char *scratch_path(void);
