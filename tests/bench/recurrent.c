#include "workloads.h"

bool create_recurrent(gdnn_context *ctx, const char *name, workload *work) {
    return false;
}
