/* 3 x 3 convolution with a quarter of the multiplies. After the transforms of kernels/winograd.h, it is 36
 * products
 *
 *   outputs (tiles, panel) += inputs (tiles, channels) weights (channels, panel)
 *
 * A thread transforms each block just before it multiplies it, the weights too: that is cheaper than fetching
 * a stored copy four times their size, and all that it touches fits in L2. */
#include "gemm/conv_paths.h"
#include "kernels/tile.h"
#include "kernels/winograd.h"

/* With these, the three operands take 774 KiB of L2. */
#define TILES 36
#define CHANNELS 32
/* Weights that fit in one block are transformed only once, and then few tiles at a time keep to L1. */
#define FEW_TILES 12
#define MOST_CHANNELS (CHANNELS * GDNN_PANEL / GDNN_LINE)
#define ROOM_FLOATS \
    (GDNN_ELEMENTS * ((CHANNELS + TILES) * GDNN_PANEL + FEW_TILES * MOST_CHANNELS + 3 * GDNN_LINE))

/* The 36 matrices of one operand. */
typedef struct elements {
    float *data;
    int64_t width, stride; /* between rows, and between matrices */
} elements;

typedef struct blocks {
    int64_t tiles, channels;
    elements inputs, weights, outputs;
} blocks;

/* Images, as the tiles of the result cover them. */
typedef struct tiling {
    const float *data;
    int64_t height, width, channels;
    int64_t top, left;    /* the padding */
    int64_t down, across; /* tiles */
} tiling;

static int64_t tiles_along(int64_t size) {
    return gdnn_divide_up(size, GDNN_TILE_SIDE);
}

static bool suits(const gdnn_convolution *conv, int64_t channels) {
    const gdnn_sweeps *s = &conv->sweeps;
    double tiles = (double)s->batch, products = tiles;
    for (int axis = 0; axis < 2; axis++) {
        const gdnn_sweep *sweep = axis ? &s->across : &s->down;
        if (sweep->size != 3 || sweep->stride != 1 || sweep->dilation != 1) return false;
        tiles *= (double)tiles_along(gdnn_max(sweep->inputs, sweep->outputs));
        products *= (double)gdnn_min(3 * sweep->inputs, 3 * sweep->outputs - 2 * sweep->padding);
    }
    /* Transforms add about a third to each tile, and those of the weights cost as much as a few tiles. */
    return conv->groups == 1 && gdnn_min(conv->inputs, conv->outputs) >= GDNN_LINE &&
           (tiles + 6) * 48 < products;
}

static elements take(float **room, int64_t rows, int64_t columns) {
    const int64_t width = gdnn_round_up(columns, GDNN_LINE);
    const elements e = {*room, width, gdnn_odd_lines(rows * width)};
    *room += GDNN_ELEMENTS * e.stride;
    return e;
}

static blocks blocks_in(float *room, int64_t tiles, int64_t channels, int64_t columns) {
    blocks b = {.tiles = tiles, .channels = channels};
    b.weights = take(&room, channels, gdnn_min(GDNN_PANEL, columns));
    b.outputs = take(&room, tiles, gdnn_min(GDNN_PANEL, columns));
    b.inputs = take(&room, tiles, channels);
    return b;
}

/* Steps through tiles, as squares over a range of channels. */
typedef struct cursor {
    const tiling *tiling;
    int64_t image, row, column;
    gdnn_range channels;
} cursor;

static cursor cursor_at(const tiling *t, int64_t tile, gdnn_range channels) {
    return (cursor){t, tile / t->across / t->down, tile / t->across % t->down, tile % t->across, channels};
}

static inline gdnn_square next_square(cursor *c) {
    const tiling *t = c->tiling;
    const int64_t y = c->row * GDNN_TILE_SIDE - t->top, x = c->column * GDNN_TILE_SIDE - t->left;
    const int64_t at = ((c->image * t->height + y) * t->width + x) * t->channels + c->channels.first;
    if (++c->column == t->across) {
        c->column = 0;
        if (++c->row == t->down) {
            c->row = 0;
            c->image++;
        }
    }
    return (gdnn_square){(float *)t->data,        at,
                         t->width * t->channels,  t->channels,
                         {-y, t->height - y},     {-x, t->width - x},
                         gdnn_length(c->channels)};
}

static void transform_tiles(gdnn_to_elements *transform, const tiling *t, gdnn_range tiles,
                            gdnn_range channels, elements to) {
    cursor c = cursor_at(t, tiles.first, channels);
    for (int64_t i = 0; i < gdnn_length(tiles); i++) {
        const gdnn_square square = next_square(&c);
        transform(&square, to.data + i * to.width, to.stride);
    }
}

/* The taps of one input channel. */
static gdnn_square square_of_taps(gdnn_place first, int64_t tap_stride, int64_t channel, int64_t columns) {
    return (gdnn_square){first.data, channel * first.stride, 3 * tap_stride, tap_stride, {0, 3}, {0, 3},
                         columns};
}

#define FORECASTS 3

/* Tiles that will be wanted soon. */
typedef struct forecast {
    cursor cursor;
    int64_t count, side;
} forecast;

static forecast forecast_of(const tiling *t, gdnn_range tiles, gdnn_range channels, int64_t side) {
    return (forecast){cursor_at(t, tiles.first, channels), t->data ? gdnn_length(tiles) : 0, side};
}

static void fetch_next(forecast *f) {
    if (f->count-- <= 0) return;
    const gdnn_square s = next_square(&f->cursor);
    for (int64_t i = gdnn_max(0, s.rows.first); i < gdnn_min(f->side, s.rows.end); i++)
        for (int64_t j = gdnn_max(0, s.columns.first); j < gdnn_min(f->side, s.columns.end); j++)
            for (int64_t c = 0; c < s.channels; c += GDNN_LINE)
                __builtin_prefetch(s.data + s.at + i * s.row_stride + j * s.column_stride + c, 0, 2);
}

/* c += a b for each element, where a is the inputs or their transpose. Transforms have too little arithmetic
 * to hide the wait for memory, so this fetches for them. */
static void multiply(gdnn_isa isa, gdnn_block block, elements a, elements b, elements c, bool add,
                     forecast ahead[FORECASTS]) {
    block.b_stride = b.width;
    block.start_stride = block.c_stride = c.width;
    for (int64_t e = 0; e < GDNN_ELEMENTS; e++) {
        for (int i = 0; i < FORECASTS; i++)
            fetch_next(&ahead[i]);
        block.a = a.data + e * a.stride;
        block.b = b.data + e * b.stride;
        block.c = c.data + e * c.stride;
        block.start = add ? block.c : NULL;
        gdnn_tile_kernels(isa)->multiply(&block);
    }
}

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_convolution *conv;
    const gdnn_conv_pass *pass;
    tiling from, to, gate;
    int64_t tiles, panels;
    int64_t block_tiles, block_channels;
} job;

static void transform_weights(const job *j, const blocks *b, gdnn_range channels, gdnn_range panel) {
    const gdnn_matrix matrix = gdnn_conv_weights(j->conv, j->pass->weights);
    gdnn_place first = {b->inputs.data, b->weights.width};
    int64_t tap_stride = gdnn_length(channels) * first.stride;
    if (j->pass->transposed) { /* the inputs' room is free for now */
        for (int64_t tap = 0; tap < 9; tap++)
            gdnn_transpose_tap(j->ctx->isa, j->conv, matrix.data, 8 - tap, channels, panel,
                               (gdnn_place){first.data + tap * tap_stride, first.stride});
    } else {
        first = gdnn_matrix_at(&matrix, channels.first, panel.first);
        tap_stride = j->conv->inputs * first.stride;
    }
    for (int64_t i = 0; i < gdnn_length(channels); i++) {
        const gdnn_square taps = square_of_taps(first, tap_stride, i, gdnn_length(panel));
        gdnn_winograd_kernels(j->ctx->isa)
            ->weight(&taps, b->weights.data + i * b->weights.width, b->weights.stride);
    }
}

static void write_tiles(const job *j, elements outputs, gdnn_range tiles, gdnn_range panel) {
    const gdnn_conv_pass *pass = j->pass;
    const gdnn_finish finish = gdnn_fused_finish(pass, 0, panel.first);
    const float *bias = pass->bias ? pass->bias + panel.first : NULL;
    const bool unfinished =
        (pass->apply.activation.function && !finish.relu) || (pass->gate.activation.function && !finish.gate);
    cursor c = cursor_at(&j->to, tiles.first, panel);
    for (int64_t i = 0; i < gdnn_length(tiles); i++) {
        const gdnn_square s = next_square(&c);
        gdnn_winograd_kernels(j->ctx->isa)
            ->output(outputs.data + i * outputs.width, outputs.stride, &s, bias, &finish);
        for (int64_t row = 0; unfinished && row < gdnn_min(GDNN_TILE_SIDE, s.rows.end); row++)
            gdnn_conv_finish(
                j->ctx->isa, pass, true, s.at + row * s.row_stride,
                &(gdnn_patch){gdnn_min(GDNN_TILE_SIDE, s.columns.end), s.channels, s.column_stride});
    }
}

/* After a block come its tiles' next channels, or else their outputs and the next tiles. */
static void look_ahead(const job *j, gdnn_range tiles, gdnn_range channels, gdnn_range next_tiles,
                       gdnn_range panel, forecast *ahead) {
    const bool last = channels.end == j->from.channels;
    const int64_t first = last ? 0 : channels.end;
    const gdnn_range next = {first, gdnn_min(first + j->block_channels, j->from.channels)};
    ahead[0] = forecast_of(&j->from, last ? next_tiles : tiles, next, GDNN_PATCH_SIDE);
    if (!last) return;
    ahead[1] = forecast_of(&j->to, tiles, panel, GDNN_TILE_SIDE);
    ahead[2] = forecast_of(&j->gate, tiles, panel, GDNN_TILE_SIDE);
}

/* One panel of the result, for a range of tiles. */
static void run_panel(const job *j, const blocks *b, gdnn_range all, gdnn_range panel) {
    const int64_t depth = j->from.channels, height = gdnn_even_block(gdnn_length(all), b->tiles, 1);
    for (int64_t i = all.first; i < all.end; i += height) {
        const gdnn_range tiles = {i, gdnn_min(i + height, all.end)};
        for (int64_t k = 0; k < depth; k += b->channels) {
            const gdnn_range channels = {k, gdnn_min(k + b->channels, depth)};
            if (i == all.first || depth > b->channels) transform_weights(j, b, channels, panel);
            transform_tiles(gdnn_winograd_kernels(j->ctx->isa)->input, &j->from, tiles, channels, b->inputs);
            const gdnn_block block = {gdnn_length(tiles), gdnn_length(panel), gdnn_length(channels),
                                      .a_row_stride = b->inputs.width, .a_depth_stride = 1};
            forecast ahead[FORECASTS] = {0};
            look_ahead(j, tiles, channels, (gdnn_range){tiles.end, gdnn_min(tiles.end + height, all.end)},
                       panel, ahead);
            multiply(j->ctx->isa, block, b->inputs, b->weights, b->outputs, k > 0, ahead);
        }
        write_tiles(j, b->outputs, tiles, panel);
    }
}

/* Each block of tiles transforms the weights, so threads with few tiles each share out the panels. */
static void run_part(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    int32_t across = j->tiles < 4 * j->block_tiles * parts ? parts : 1;
    while (j->panels % across || parts % across)
        across--;
    const gdnn_range panels = gdnn_share(j->panels, 1, part % across, across);
    const gdnn_range tiles = gdnn_share(j->tiles, 1, part / across, parts / across);
    const blocks b = blocks_in(gdnn_scratch(j->ctx, part), j->block_tiles, j->block_channels, j->to.channels);
    for (int64_t panel = panels.first; panel < panels.end && gdnn_length(tiles); panel++)
        run_panel(j, &b, tiles, gdnn_panel_columns(panel, j->to.channels));
}

static void tile_both(const gdnn_convolution *conv, bool transposed, tiling *from, tiling *to) {
    const gdnn_sweep *down = &conv->sweeps.down, *across = &conv->sweeps.across;
    const tiling inputs = {NULL, down->inputs, across->inputs, conv->inputs, .top = 0};
    const tiling outputs = {NULL, down->outputs, across->outputs, conv->outputs, .top = 0};
    *from = transposed ? outputs : inputs;
    *to = transposed ? inputs : outputs;
    from->top = transposed ? 2 - down->padding : down->padding;
    from->left = transposed ? 2 - across->padding : across->padding;
    from->down = to->down = tiles_along(to->height);
    from->across = to->across = tiles_along(to->width);
}

static void convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    job j = {ctx, conv, pass, .tiles = 0};
    tile_both(conv, pass->transposed, &j.from, &j.to);
    j.from.data = pass->from;
    j.to.data = pass->to;
    j.gate = j.to;
    j.gate.data = pass->gate.data;
    j.tiles = conv->sweeps.batch * j.to.down * j.to.across;
    j.panels = gdnn_divide_up(j.to.channels, GDNN_PANEL);
    const bool keeps_weights =
        j.from.channels * gdnn_min(GDNN_PANEL, gdnn_round_up(j.to.channels, GDNN_LINE)) <=
        CHANNELS * GDNN_PANEL;
    j.block_channels = keeps_weights ? j.from.channels : CHANNELS;
    j.block_tiles = keeps_weights ? FEW_TILES : TILES;
    gdnn_run_parts(ctx, gdnn_conv_time(conv) / 3, j.panels * gdnn_divide_up(j.tiles, 6), run_part, &j);
}

static void sum_panel(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share, gdnn_range panel) {
    const struct gdnn_winograd_kernels *kernels = gdnn_winograd_kernels(isa);
    tiling x, dy;
    tile_both(conv, false, &x, &dy);
    x.data = share->gradient.x;
    dy.data = share->gradient.dy;
    const gdnn_range all =
        gdnn_share(conv->sweeps.batch * dy.down * dy.across, 1, share->chunk, share->chunks);
    const gdnn_matrix matrix = gdnn_conv_weights(conv, share->gradient.weights);
    const blocks b = blocks_in(scratch, TILES, gdnn_min(CHANNELS, conv->inputs), conv->outputs);
    const int64_t height = gdnn_even_block(gdnn_length(all), b.tiles, 1);
    for (int64_t k = 0; k < conv->inputs; k += b.channels) {
        const gdnn_range channels = {k, gdnn_min(k + b.channels, conv->inputs)};
        for (int64_t i = all.first; i < all.end; i += height) {
            const gdnn_range tiles = {i, gdnn_min(i + height, all.end)};
            if (!k || height < gdnn_length(all))
                transform_tiles(kernels->output_gradient, &dy, tiles, panel, b.outputs);
            transform_tiles(kernels->input, &x, tiles, channels, b.inputs);
            const gdnn_block block = {gdnn_length(channels), gdnn_length(panel), gdnn_length(tiles),
                                      .a_row_stride = 1, .a_depth_stride = b.inputs.width};
            const gdnn_range next = {tiles.end, gdnn_min(tiles.end + height, all.end)};
            forecast ahead[FORECASTS] = {forecast_of(&x, next, channels, GDNN_PATCH_SIDE),
                                         forecast_of(&dy, next, panel, GDNN_TILE_SIDE)};
            multiply(isa, block, b.inputs, b.outputs, b.weights, i > all.first, ahead);
        }
        const gdnn_place first = gdnn_matrix_at(&matrix, k, panel.first);
        for (int64_t i = 0; i < gdnn_length(channels); i++) {
            const gdnn_square taps =
                square_of_taps(first, conv->inputs * first.stride, i, gdnn_length(panel));
            kernels->weight_gradient(b.weights.data + i * b.weights.width, b.weights.stride, &taps,
                                     share->gradient.add);
        }
    }
}

static void sum_share(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share) {
    for (int64_t j = share->columns.first; j < share->columns.end; j += GDNN_PANEL)
        sum_panel(isa, scratch, conv, share, gdnn_panel_columns(j / GDNN_PANEL, conv->outputs));
}

const gdnn_conv_path gdnn_winograd_path = {suits, ROOM_FLOATS * sizeof(float), convolve, sum_share};
