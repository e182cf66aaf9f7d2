/* Soft actor-critic (Haarnoja et al., 2018) learns to swing a pendulum up and hold it there.
 *
 * The host keeps its own loop and its own arrays. It acts on one state, then learns from 256, and its
 * allocator shows that gdnn asks for no memory once it is set up.
 *
 * usage: pendulum [SEED] */
#include <gdnn.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATE = 3, HIDDEN = 64, BATCH = 256, TWINS = 2 };
enum { EPISODE = 200, TRAINING_EPISODES = 100, TEST_EPISODES = 100, MEMORY = EPISODE * TRAINING_EPISODES };

#define RATE 1e-3
#define DISCOUNT 0.99F
#define TARGET_SHARE 0.01 /* of the critics, that their slow copy takes on at each step */
#define TARGET_ENTROPY (-1.0F)

static double uniform(double limit) {
    return limit * (2 * drand48() - 1);
}

static float normal(void) {
    const double radius = sqrt(-2 * log(1 - drand48()));
    return (float)(radius * cos(uniform(M_PI)));
}

/* The pendulum, by the equations of Gymnasium's Pendulum-v1. Its angle is 0 when upright. */

typedef struct pendulum {
    double angle, speed;
} pendulum;

static void observe(const pendulum *p, float state[STATE]) {
    state[0] = (float)cos(p->angle);
    state[1] = (float)sin(p->angle);
    state[2] = (float)p->speed;
}

/* Takes an action from -1 to 1, and returns the reward. */
static float push(pendulum *p, float action) {
    const double gravity = 10, interval = 0.05, torque = 2.0 * action, lean = remainder(p->angle, 2 * M_PI);
    const double cost = lean * lean + 0.1 * p->speed * p->speed + 0.001 * torque * torque;
    p->speed = fmax(-8, fmin(8, p->speed + (1.5 * gravity * sin(p->angle) + 3 * torque) * interval));
    p->angle += p->speed * interval;
    return (float)-cost;
}

/* The agent. Its functions return true on success, and leave the reason for a failure in the context. */

typedef struct transition {
    float state[STATE], action, reward, next[STATE];
} transition;

/* The actor gives a normal distribution, and an action is the tanh of a draw from it. */
typedef struct policy {
    float mean, log_spread;
} policy;

typedef struct agent {
    gdnn_context *ctx;
    gdnn_layer *actor, *critics, *targets;
    gdnn_net *actor_net, *critics_net, *targets_net;
    gdnn_optimizer *actor_adam, *critics_adam;
    gdnn_loss *mse;
    float temperature; /* the worth of entropy, in reward */

    /* The host's arrays, and the tensors that wrap them. */
    float state[STATE], states[BATCH][STATE], actions[BATCH], values[BATCH][TWINS];
    float action_gradients[BATCH], value_gradients[BATCH][TWINS];
    policy policy, policies[BATCH], policy_gradients[BATCH];
    struct {
        gdnn_tensor *state, *states, *actions, *values, *action_gradients, *value_gradients;
        gdnn_tensor *policy, *policies, *policy_gradients;
    } wrapped;

    float offsets[BATCH], log_densities[BATCH]; /* of the draws behind `actions` */
    transition memory[MEMORY];
    int remembered;
} agent;

static gdnn_layer *perceptron(gdnn_context *ctx, int inputs, int outputs) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, inputs, HIDDEN, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dense(ctx, HIDDEN, HIDDEN, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dense(ctx, HIDDEN, outputs, NULL));
    return model;
}

/* Two estimates of an action's worth, side by side. Believing the lower one curbs optimism. */
static gdnn_layer *twin_critics(gdnn_context *ctx) {
    gdnn_layer *graph = gdnn_graph(ctx, "state, action", "values");
    gdnn_connect(graph, "both", gdnn_concatenate(ctx, 1), "state, action");
    gdnn_connect(graph, "first", perceptron(ctx, STATE + 1, 1), "both");
    gdnn_connect(graph, "second", perceptron(ctx, STATE + 1, 1), "both");
    gdnn_connect(graph, "values", gdnn_concatenate(ctx, 1), "first, second");
    return graph;
}

static gdnn_tensor *wrap(gdnn_context *ctx, int rows, int columns, void *data) {
    return gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){rows, columns}, data);
}

static bool set_up(agent *a, long seed) {
    gdnn_context *ctx = a->ctx;
    gdnn_context_set(ctx, GDNN_SEED, seed);
    gdnn_context_set(ctx, GDNN_THREADS, 1); /* the nets are small, and the cores are the host's */
    a->actor = perceptron(ctx, STATE, 2);
    a->critics = twin_critics(ctx);
    a->targets = gdnn_clone(ctx, a->critics);
    a->actor_net = gdnn_net_create(ctx, a->actor);
    a->critics_net = gdnn_net_create(ctx, a->critics);
    a->targets_net = gdnn_net_create(ctx, a->targets);
    a->actor_adam = gdnn_adam(ctx, a->actor, RATE);
    a->critics_adam = gdnn_adam(ctx, a->critics, RATE);
    a->mse = gdnn_mse(ctx);
    a->temperature = 1;

    a->wrapped.state = wrap(ctx, 1, STATE, a->state);
    a->wrapped.policy = wrap(ctx, 1, 2, &a->policy);
    a->wrapped.states = wrap(ctx, BATCH, STATE, a->states);
    a->wrapped.policies = wrap(ctx, BATCH, 2, a->policies);
    a->wrapped.policy_gradients = wrap(ctx, BATCH, 2, a->policy_gradients);
    a->wrapped.actions = wrap(ctx, BATCH, 1, a->actions);
    a->wrapped.action_gradients = wrap(ctx, BATCH, 1, a->action_gradients);
    a->wrapped.values = wrap(ctx, BATCH, TWINS, a->values);
    a->wrapped.value_gradients = wrap(ctx, BATCH, TWINS, a->value_gradients);

    /* Room for the largest batch serves the batch of one too. */
    const gdnn_tensor *inputs[] = {a->wrapped.states, a->wrapped.actions};
    gdnn_net_reserve(a->actor_net, 1, inputs, 0);
    gdnn_net_reserve(a->critics_net, 2, inputs, 0);
    gdnn_net_reserve(a->targets_net, 2, inputs, GDNN_PREDICT_ONLY);
    return !gdnn_error_status(ctx);
}

static void tear_down(agent *a) {
    gdnn_tensor_free(a->wrapped.state);
    gdnn_tensor_free(a->wrapped.policy);
    gdnn_tensor_free(a->wrapped.states);
    gdnn_tensor_free(a->wrapped.policies);
    gdnn_tensor_free(a->wrapped.policy_gradients);
    gdnn_tensor_free(a->wrapped.actions);
    gdnn_tensor_free(a->wrapped.action_gradients);
    gdnn_tensor_free(a->wrapped.values);
    gdnn_tensor_free(a->wrapped.value_gradients);
    gdnn_loss_free(a->mse);
    gdnn_optimizer_free(a->actor_adam);
    gdnn_optimizer_free(a->critics_adam);
    gdnn_net_free(a->actor_net);
    gdnn_net_free(a->critics_net);
    gdnn_net_free(a->targets_net);
    gdnn_layer_free(a->actor);
    gdnn_layer_free(a->critics);
    gdnn_layer_free(a->targets);
    gdnn_context_free(a->ctx);
}

/* Draws `actions` from `policies`. */
static void draw_actions(agent *a) {
    for (int i = 0; i < BATCH; i++) {
        const policy p = a->policies[i];
        const float noise = normal(), offset = expf(p.log_spread) * noise, action = tanhf(p.mean + offset);
        a->actions[i] = action;
        a->offsets[i] = offset;
        a->log_densities[i] =
            -noise * noise / 2 - p.log_spread - logf(sqrtf(2 * (float)M_PI) * (1.000001F - action * action));
    }
}

/* Each critic learns: reward + discount (the lower target's value of what comes next, with its entropy). */
static bool train_critics(agent *a, const transition *const batch[BATCH]) {
    const gdnn_tensor *inputs[] = {a->wrapped.states, a->wrapped.actions};
    for (int i = 0; i < BATCH; i++)
        memcpy(a->states[i], batch[i]->next, sizeof a->states[i]);
    if (gdnn_predict(a->actor_net, a->wrapped.states, a->wrapped.policies)) return false;
    draw_actions(a);
    if (gdnn_predict_many(a->targets_net, 2, inputs, 1, &a->wrapped.values)) return false;

    for (int i = 0; i < BATCH; i++) {
        const float future = fminf(a->values[i][0], a->values[i][1]) - a->temperature * a->log_densities[i];
        a->values[i][0] = a->values[i][1] = batch[i]->reward + DISCOUNT * future;
        memcpy(a->states[i], batch[i]->state, sizeof a->states[i]);
        a->actions[i] = batch[i]->action;
    }
    return !gdnn_train_step_many(a->critics_net, a->mse, a->critics_adam, 2, inputs, a->wrapped.values, NULL,
                                 NULL);
}

/* The gradient of minus the mean lower value with respect to `actions`. The critics are frozen for this pass:
 * it goes through them, and gives their weights no gradient. */
static bool criticise(agent *a) {
    const gdnn_tensor *inputs[] = {a->wrapped.states, a->wrapped.actions};
    if (gdnn_forward_many(a->critics_net, 2, inputs, 1, &a->wrapped.values, 0)) return false;
    for (int i = 0; i < BATCH; i++) {
        const int lower = a->values[i][1] < a->values[i][0];
        a->value_gradients[i][lower] = -1.0F / BATCH;
        a->value_gradients[i][!lower] = 0;
    }
    const gdnn_tensor *given = a->wrapped.value_gradients;
    gdnn_tensor *wanted[] = {NULL, a->wrapped.action_gradients};
    return !gdnn_backward_many(a->critics_net, 1, &given, 2, wanted, GDNN_NO_PARAMETER_GRADIENTS);
}

/* The actor descends the mean of (temperature log_density - value) over `states`. The temperature rises while
 * the policy's entropy is below its target. */
static bool train_actor(agent *a) {
    if (gdnn_forward(a->actor_net, a->wrapped.states, a->wrapped.policies)) return false;
    draw_actions(a);
    if (!criticise(a)) return false;

    const float heat = a->temperature / BATCH;
    float entropy = 0;
    for (int i = 0; i < BATCH; i++) {
        const float action = a->actions[i];
        const float before_tanh = a->action_gradients[i] * (1 - action * action) + heat * 2 * action;
        a->policy_gradients[i] = (policy){before_tanh, before_tanh * a->offsets[i] - heat};
        entropy -= a->log_densities[i] / BATCH;
    }
    a->temperature *= expf((float)RATE * (TARGET_ENTROPY - entropy));
    return !gdnn_backward(a->actor_net, a->wrapped.policy_gradients, NULL) &&
           !gdnn_optimizer_step(a->actor_adam);
}

static bool learn(agent *a, const transition *latest) {
    a->memory[a->remembered++] = *latest;
    if (a->remembered < BATCH) return true;
    const transition *batch[BATCH];
    for (int i = 0; i < BATCH; i++)
        batch[i] = &a->memory[lrand48() % a->remembered];
    return !gdnn_schedule_cosine(a->actor_adam, a->remembered, RATE, MEMORY, 0, 0) &&
           !gdnn_schedule_cosine(a->critics_adam, a->remembered, RATE, MEMORY, 0, 0) &&
           train_critics(a, batch) && train_actor(a) && !gdnn_blend(a->targets, a->critics, TARGET_SHARE);
}

/* In training the agent explores, and learns after each action. Otherwise it acts on its policy's mean. */
static bool play(agent *a, int episodes, bool training, double *mean_return) {
    *mean_return = 0;
    for (int episode = 0; episode < episodes; episode++) {
        pendulum p;
        p.angle = uniform(M_PI);
        p.speed = uniform(1);
        for (int step = 0; step < EPISODE; step++) {
            observe(&p, a->state);
            if (gdnn_predict(a->actor_net, a->wrapped.state, a->wrapped.policy)) return false;
            const float offset = training ? expf(a->policy.log_spread) * normal() : 0;
            transition t = {.action = tanhf(a->policy.mean + offset)};
            observe(&p, t.state);
            t.reward = push(&p, t.action);
            observe(&p, t.next);
            *mean_return += (double)t.reward / episodes;
            if (training && !learn(a, &t)) return false;
        }
    }
    return true;
}

static bool train(agent *a) {
    const int stretch = TRAINING_EPISODES / 5;
    for (int played = stretch; played <= TRAINING_EPISODES; played += stretch) {
        double mean_return;
        if (!play(a, stretch, true, &mean_return)) return false;
        printf("episode %3d  return %7.1f  temperature %.3f\n", played, mean_return, (double)a->temperature);
        fflush(stdout);
    }
    return true;
}

static void *count_and_allocate(void *count, size_t size, size_t alignment) {
    ++*(long *)count;
    return aligned_alloc(alignment, size);
}

static void deallocate(void *count, void *block) {
    free(block);
}

int main(int argc, char **argv) {
    char *end = "";
    const long seed = argc > 1 ? strtol(argv[1], &end, 10) : 1;
    if (argc > 2 || *end || end == argv[argc - 1]) {
        fputs("usage: pendulum [SEED]\n", stderr);
        return 2;
    }
    srand48(seed);

    static agent a;
    long allocations = 0;
    const gdnn_context_options options = {sizeof options, count_and_allocate, deallocate, &allocations};
    a.ctx = gdnn_context_create(&options);
    const bool ready = set_up(&a, seed);
    const long in_set_up = allocations;

    double mean_return;
    const bool done = ready && train(&a) && play(&a, TEST_EPISODES, false, &mean_return);
    if (done)
        printf("allocations: %ld in set-up, %ld after\nmean return: %.1f\n", in_set_up,
               allocations - in_set_up, mean_return);
    else
        fprintf(stderr, "pendulum: %s\n", gdnn_error_message(a.ctx));
    tear_down(&a);
    return !done;
}
