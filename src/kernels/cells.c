#include "kernels/cells.h"

#include "kernels/functions.h"

/* One vector of hidden units, from unit j on. */
typedef struct units {
    int64_t hidden, j;
    gdnn_cell_sums sums;
    gdnn_cell_memory memory;
} units;

INLINE vec load_gate(const units *u, const float *sums, int gate) {
    return vec_load_up_to(sums + gate * u->hidden + u->j, u->hidden - u->j);
}

INLINE void store_gate(const units *u, float *sums, int gate, vec value) {
    vec_store_up_to(sums + gate * u->hidden + u->j, u->hidden - u->j, value);
}

INLINE vec gate_sum(const units *u, int gate) {
    return load_gate(u, u->sums.of_input, gate) + load_gate(u, u->sums.of_state, gate);
}

/* The gates of a vector lie side by side, so that they pass through memory as one stream. */
INLINE float *kept(const units *u, int gate) {
    return u->memory.gates + (u->j & -GDNN_LINE) * GDNN_KEPT_GATES + gate * GDNN_LINE +
           (u->j & (GDNN_LINE - 1));
}

INLINE void keep(const units *u, vec first, vec second, vec third, vec fourth) {
    if (!u->memory.gates) return;
    vec_store(kept(u, 0), first);
    vec_store(kept(u, 1), second);
    vec_store(kept(u, 2), third);
    vec_store(kept(u, 3), fourth);
}

/* Derivatives, from the functions' values. */
INLINE vec sigmoid_slope(vec y) {
    return y * (1 - y);
}

INLINE vec tanh_slope(vec y) {
    return vec_fma(-y, y, vec_splat(1));
}

/* h = tanh(sum) */
INLINE vec tanh_forward(const units *u) {
    return vec_tanh(gate_sum(u, 0));
}

INLINE vec tanh_backward(const units *u, vec dh, vec direct) {
    store_gate(u, u->sums.of_input, 0, dh * tanh_slope(vec_load(u->memory.h + u->j)));
    return direct;
}

/* h = relu(sum) */
INLINE vec relu_forward(const units *u) {
    return vec_relu(gate_sum(u, 0));
}

INLINE vec relu_backward(const units *u, vec dh, vec direct) {
    store_gate(u, u->sums.of_input, 0, vec_relu_gradient(vec_load(u->memory.h + u->j), dh));
    return direct;
}

/* c = f c_before + i g, and h = o tanh(c). The first stage leaves o in h. */
INLINE void lstm_gates(const units *u) {
    const vec i = vec_sigmoid(gate_sum(u, 0)), f = vec_sigmoid(gate_sum(u, 1));
    const vec g = vec_tanh(gate_sum(u, 2)), o = vec_sigmoid(gate_sum(u, 3));
    const vec c = vec_fma(f, vec_load(u->memory.c_before + u->j), i * g);
    keep(u, i, f, g, o);
    vec_store(u->memory.c + u->j, c);
    vec_store(u->memory.h + u->j, o);
}

INLINE vec lstm_forward(const units *u) {
    return vec_load(u->memory.h + u->j) * vec_tanh(vec_load(u->memory.c + u->j));
}

/* The direct gradient is c's. */
INLINE vec lstm_backward(const units *u, vec dh, vec direct) {
    const vec i = vec_load(kept(u, 0)), f = vec_load(kept(u, 1));
    const vec g = vec_load(kept(u, 2)), o = vec_load(kept(u, 3));
    const vec squashed = vec_tanh(vec_load(u->memory.c + u->j));
    const vec dc = vec_fma(dh * o, tanh_slope(squashed), direct);
    store_gate(u, u->sums.of_input, 0, dc * (g * sigmoid_slope(i)));
    store_gate(u, u->sums.of_input, 1, dc * (vec_load(u->memory.c_before + u->j) * sigmoid_slope(f)));
    store_gate(u, u->sums.of_input, 2, dc * (i * tanh_slope(g)));
    store_gate(u, u->sums.of_input, 3, squashed * (dh * sigmoid_slope(o)));
    return dc * f;
}

/* n = tanh(the input's sum + r the state's sum), and h = (1 - z) n + z h_before */
INLINE vec gru_forward(const units *u) {
    const vec r = vec_sigmoid(gate_sum(u, 0)), z = vec_sigmoid(gate_sum(u, 1));
    const vec recalled = load_gate(u, u->sums.of_state, 2);
    const vec n = vec_tanh(vec_fma(r, recalled, load_gate(u, u->sums.of_input, 2)));
    keep(u, r, z, n, recalled);
    return vec_fma(1 - z, n, z * vec_load(u->memory.h_before + u->j));
}

/* The direct gradient is that of h, through z. */
INLINE vec gru_backward(const units *u, vec dh, vec direct) {
    const vec r = vec_load(kept(u, 0)), z = vec_load(kept(u, 1));
    const vec n = vec_load(kept(u, 2)), recalled = vec_load(kept(u, 3));
    dh += direct;
    const vec dn = dh * (1 - z) * tanh_slope(n), dr = dn * recalled * sigmoid_slope(r);
    const vec dz = dh * (vec_load(u->memory.h_before + u->j) - n) * sigmoid_slope(z);
    store_gate(u, u->sums.of_input, 0, dr);
    store_gate(u, u->sums.of_input, 1, dz);
    store_gate(u, u->sums.of_input, 2, dn);
    store_gate(u, u->sums.of_state, 0, dr);
    store_gate(u, u->sums.of_state, 1, dz);
    store_gate(u, u->sums.of_state, 2, dn * r);
    return dh * z;
}

INLINE void no_gates(const units *u) {}

/* Two short loops keep more vectors in flight than one long chain of functions would. */
INLINE void step(void (*first_stage)(const units *), vec (*cell)(const units *), units u, float *y) {
    for (u.j = 0; u.hidden - u.j >= LANES; u.j += LANES) /* whole vectors, whose many loads need no test */
        first_stage(&u);
    if (u.j < u.hidden) first_stage(&u);
    for (u.j = 0; u.j < u.hidden; u.j += LANES) {
        const vec h = cell(&u);
        vec_store(u.memory.h + u.j, h);
        vec_store_up_to(y + u.j, u.hidden - u.j, h);
    }
}

INLINE void step_back(vec (*cell)(const units *, vec, vec), units u, gdnn_cell_gradients d) {
    for (u.j = 0; u.j < u.hidden; u.j += LANES) {
        const vec dh = vec_load_up_to(d.y + u.j, u.hidden - u.j) + vec_load(d.h + u.j);
        vec_store(d.direct + u.j, cell(&u, dh, vec_load(d.direct + u.j)));
    }
}

#define DEFINE_CELL(name, first_stage)                                                                       \
    static void name##_step(int64_t hidden, gdnn_cell_sums sums, const gdnn_cell_memory *memory, float *y) { \
        step(first_stage, name##_forward, (units){hidden, 0, sums, *memory}, y);                             \
    }                                                                                                        \
    static void name##_step_back(int64_t hidden, gdnn_cell_sums sums, const gdnn_cell_memory *memory,        \
                                 const gdnn_cell_gradients *gradients) {                                     \
        step_back(name##_backward, (units){hidden, 0, sums, *memory}, *gradients);                           \
    }

DEFINE_CELL(tanh, no_gates)
DEFINE_CELL(relu, no_gates)
DEFINE_CELL(lstm, lstm_gates)
DEFINE_CELL(gru, no_gates)

const struct gdnn_cell_kernels FOR_THIS_ISA(gdnn_cell_kernels) = {{
    [GDNN_TANH_CELL] = {tanh_step, tanh_step_back},
    [GDNN_RELU_CELL] = {relu_step, relu_step_back},
    [GDNN_LSTM_CELL] = {lstm_step, lstm_step_back},
    [GDNN_GRU_CELL] = {gru_step, gru_step_back},
}};
