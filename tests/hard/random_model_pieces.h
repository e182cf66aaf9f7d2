/* What the parts of the generator share. No call takes two random numbers as arguments, since compilers
 * would draw them in different orders. */
#pragma once

#include "hard/random_model.h"

/* How large a model's arrays may be. */
typedef struct scale {
    int64_t batch, width, channels, side;                  /* the most of each */
    int64_t elements, multiplies;                          /* of a layer, for one example */
    enum { NO_LAYER, CONVOLUTIONS, DENSE_LAYERS } favours; /* to reach what only these do at this scale */
} scale;

/* Makes a leaf, or gives NULL if what it drew does not suit the input. */
typedef struct draft draft;
typedef gdnn_layer *leaf_maker(const draft *d);

enum { MOST_REUSED = 16 };

typedef struct generator {
    gdnn_context *context;
    recipe recipe;
    scale scale;
    leaf_maker *latest; /* of the leaf before */
    int leaves_left, reusable_count;
    piece reusable[MOST_REUSED];
} generator;

/* What a piece may do beyond taking one array and giving one. */
typedef struct rights {
    bool more_reals, indices, more_outputs;
} rights;

static inline int64_t count_of(port p) {
    int64_t count = 1;
    for (int32_t axis = 1; axis < p.rank; axis++)
        count *= p.size[axis];
    return count;
}

static inline bool same_port(port a, port b) {
    return a.rank == b.rank && a.limit == b.limit && !memcmp(a.size, b.size, a.rank * sizeof *a.size);
}

/* From 1 to `most`, favouring the sizes around which vectors and panels end. */
int64_t draw_size(int64_t most);

/* Each of these makes `p`, whose layer the caller owns. */

/* A leaf whose first input is `x`. */
void draw_leaf(generator *g, port x, rights allowed, piece *p);

/* Perhaps a leaf of the kind that follows the latest in real models, and that the planner fuses with it. */
bool draw_follower(generator *g, port x, piece *p);

/* An embedding that gives `y`. */
void draw_embedding(generator *g, port y, piece *p);

/* A leaf or a container whose first input is `x`. At a depth of 0 it is a container. */
void draw_piece(generator *g, port x, rights allowed, int depth, piece *p);
