/* A named array of a layer: weights that training changes, or a buffer such as a running mean. */
#pragma once

#include "core/shape.h"
#include "kernels/matrix.h"

typedef enum gdnn_layout {
    GDNN_AS_PUBLIC,
    /* The public (outputs, everything else) matrix, transposed and in panels: ready to be a product's B. A
     * convolution's (outputs, inputs, taps...) has its rows in the order (taps, inputs). */
    GDNN_IN_PANELS,
} gdnn_layout;

typedef struct gdnn_parameter {
    /* What a layer declares. */
    char name[40];
    gdnn_shape shape; /* the public one */
    gdnn_layout layout;
    bool is_buffer;
    bool is_table;                       /* rows are looked up, so a gradient touches few of them */
    bool is_counter;                     /* a buffer that files hold as I64 */
    float initial_value, initial_spread; /* it starts uniform in value +- spread, */
    bool normal;                         /* or normal with that deviation, */
    gdnn_range zeroed;                   /* but for these positions */

    gdnn_context *owner;
    int64_t count;  /* of public elements */
    int64_t stored; /* floats with padding, in whole cache lines. A gradient's padding is zero. */
    float *values;
    uint64_t version; /* changes with the values, unless a forward is keeping statistics in them */
    bool frozen;

    /* Laid out like the values, and allocated on first need. Unless `pending`, it counts as zero. A buffer
     * has `remembered` here its values from before a forward, and is `pending` once a backward makes that
     * forward part of a step. */
    float *gradient;
    bool pending, remembered;
    uint64_t last_net;  /* the random key of the latest to run forward over a buffer */
    uint64_t staged_at; /* the owner's `steps_taken` when a buffer became pending */
    bool surely_finite; /* so the step need not look */

    /* A table's gradient is zero outside the rows listed, unless `touched_count` is -1. */
    int32_t *touched;
    int64_t touched_count;
    bool *is_touched;
} gdnn_parameter;

/* Works out `count` and `stored` from the declaration. */
gdnn_status gdnn_parameter_measure(gdnn_context *ctx, gdnn_parameter *parameter);

/* Allocates a zeroed array like the parameter's from `owner`, unless `*array` is there already. */
gdnn_status gdnn_parameter_array(gdnn_context *ctx, const gdnn_context *owner,
                                 const gdnn_parameter *parameter, float **array);

/* Of the public matrix, whose rows are the first axis. */
static inline int64_t gdnn_row_length(const gdnn_parameter *parameter) {
    return gdnn_shape_span(&parameter->shape, 1, parameter->shape.rank);
}

/* Finds an element of that matrix in `stored`. The rows after it in its panel lie beside it. */
gdnn_place gdnn_place_in_panels(const gdnn_parameter *parameter, float *stored, int64_t row, int64_t column);

/* Copy `count` elements from public position `first` on, between public order and `stored`, which is the
 * values or any array laid out like them. Fastest over 16 or more whole rows. */
void gdnn_parameter_get(gdnn_isa isa, const gdnn_parameter *parameter, const float *stored, int64_t first,
                        int64_t count, float *to);
void gdnn_parameter_put(gdnn_isa isa, const gdnn_parameter *parameter, float *stored, int64_t first,
                        int64_t count, const float *from);

gdnn_status gdnn_parameter_allocate_gradient(gdnn_context *ctx, gdnn_parameter *parameter);

static inline gdnn_status gdnn_parameter_need_gradient(gdnn_context *ctx, gdnn_parameter *parameter) {
    return parameter->gradient ? GDNN_OK : gdnn_parameter_allocate_gradient(ctx, parameter);
}

/* Whether a gradient is known to be zero but for its touched rows. */
static inline bool gdnn_has_few_rows(const gdnn_parameter *parameter) {
    return parameter->is_table && parameter->touched_count >= 0;
}

static inline gdnn_range gdnn_touched_row(const gdnn_parameter *table, int64_t i) {
    const int64_t width = table->shape.size[1], first = table->touched[i] * width;
    return (gdnn_range){first, first + width};
}

/* Consumes or discards the gradient, and lets a buffer's values stand. */
static inline void gdnn_parameter_settle(gdnn_parameter *parameter) {
    parameter->pending = parameter->remembered = false;
}

/* Call after setting the values from outside a step. */
static inline void gdnn_parameter_changed(gdnn_parameter *parameter) {
    parameter->version++;
    if (parameter->is_buffer) gdnn_parameter_settle(parameter); /* a refused step must not undo this */
}

static inline bool gdnn_is_trained(const gdnn_parameter *parameter) {
    return !parameter->is_buffer && !parameter->frozen;
}

/* Call before a training pass changes a buffer, so that a refused step can undo it. */
void gdnn_buffer_remember(gdnn_parameter *buffer);

/* Makes what forwards have done to a buffer part of the coming step. */
static inline void gdnn_buffer_stage(gdnn_parameter *buffer) {
    if (!buffer->remembered) return;
    buffer->pending = true;
    buffer->staged_at = buffer->owner->steps_taken;
}

/* A step by an optimizer on other layers ends the wait too, since none may ever come to this buffer. */
static inline bool gdnn_awaits_step(const gdnn_parameter *parameter) {
    return parameter->pending &&
           (!parameter->is_buffer || parameter->staged_at == parameter->owner->steps_taken);
}

/* Ends a step that was refused: discards the gradient, or restores the buffer. */
void gdnn_parameter_roll_back(gdnn_parameter *parameter);
