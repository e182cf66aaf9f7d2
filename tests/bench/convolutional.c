#include "workloads.h"

bool create_convolutional(gdnn_context *ctx, const char *name, workload *work) {
    return false;
}
