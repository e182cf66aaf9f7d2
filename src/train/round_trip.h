/* A forward, a loss and a backward that stay within the net's arena: what a training step does before it
 * updates, alone or with other ranks. */
#pragma once

#include "losses/loss.h"
#include "net/net.h"
#include "optim/optimizer.h"

typedef struct gdnn_round_trip {
    gdnn_net *net;
    const gdnn_loss *loss;
    const gdnn_optimizer *optimizer;
    int32_t input_count;
    const gdnn_tensor *const *inputs, *target, *weights;
} gdnn_round_trip;

/* Checks all that the host passed and settles memory, changing nothing that the host can see. */
gdnn_status gdnn_round_trip_accept(const gdnn_round_trip *trip);

/* The way out: the forward and the loss. gdnn_net_run_backward() is the way back. */
gdnn_status gdnn_round_trip_score(const gdnn_round_trip *trip, gdnn_score *score);

/* Follows gdnn_round_trip_score(), given how the whole step went. */
void gdnn_round_trip_end(const gdnn_round_trip *trip, gdnn_status status);

/* Passes `status` on, after giving the host the loss of a step that was taken or was not finite. */
static inline gdnn_status gdnn_report_loss(gdnn_status status, double loss, double *value) {
    if (value && (!status || status == GDNN_NOT_FINITE)) *value = loss;
    return status;
}
