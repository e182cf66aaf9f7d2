/* For tests that save and load. What is made here is freed or removed when the test ends. */
#pragma once

#include "support/tensors.h"

gdnn_file *keep_file(gdnn_file *file);

/* What gdnn_save_bytes() writes, and a file over such bytes. */
gdnn_tensor *saved(gdnn_layer *model, const gdnn_save_options *options);
gdnn_file *file_of(const gdnn_tensor *bytes);
