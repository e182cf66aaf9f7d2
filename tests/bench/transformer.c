#include "workloads.h"

bool create_transformer(gdnn_context *ctx, const char *name, workload *work) {
    return false;
}
