/* Part 1 of the lecture: one sigmoid neuron, its error surface, and seven optimizers' paths across it. */
#include "../command_line.h"
#include "neuron.h"
#include "plot.h"

enum { REACH = 6, GUESS_COUNT = 5 };
static const double guess_w[GUESS_COUNT] = {0.5, -0.1, 0.94, 1.42, 1.65};
static const double guess_b[GUESS_COUNT] = {0, 0, -0.94, -1.73, -2.08};

typedef struct lesson {
    const char *output;
    double start_w, start_b;
    double best_w, best_b;
    plot_map map;
    neuron_path paths[METHOD_COUNT];
} lesson;

static bool parse_start(const char *text, lesson *l) {
    char *comma, *end;
    l->start_w = strtod(text, &comma);
    if (comma == text || *comma != ',') return false;
    l->start_b = strtod(comma + 1, &end);
    return end != comma + 1 && !*end && fabs(l->start_w) <= REACH && fabs(l->start_b) <= REACH;
}

static void parse_options(int argc, char **argv, lesson *l) {
    const char *start = "-2,-2";
    const flag flags[] = {
        {"start", "W,B", "where the optimizers start, each from -6 to 6", .text = &start},
        {"output", "FILE", "the picture", .text = &l->output},
        {0},
    };
    const command c = {"surface", NULL, flags};
    parse_command(&c, argc, argv);
    if (!parse_start(start, l)) refuse_flag(&c, "start", "two numbers from -6 to 6", start);
}

/* Two weights can fit two points exactly: w x + b = log(y / (1 - y)) at both. */
static void solve(lesson *l) {
    l->best_w = (log(0.9 / 0.1) - log(0.2 / 0.8)) / (2.5 - 0.5);
    l->best_b = log(0.2 / 0.8) - 0.5 * l->best_w;
}

static bool guess(neuron *n, const lesson *l) {
    printf("Guesses\n%6s %6s %9s\n", "w", "b", "loss");
    for (int i = 0; i < GUESS_COUNT; i++) {
        double loss;
        if (!neuron_loss_at(n, guess_w[i], guess_b[i], &loss)) return false;
        printf("%6.2f %6.2f %9.6f\n", guess_w[i], guess_b[i], loss);
    }
    printf("The optimum is (%.6f, %.6f).\n\n", l->best_w, l->best_b);
    return true;
}

static bool descend(neuron *n, lesson *l) {
    printf("%d steps from (%g, %g)\n%-9s %5s %9s %9s %11s %14s\n", NEURON_STEPS, l->start_w, l->start_b,
           "optimizer", "rate", "w", "b", "final loss", "steps to 1e-4");
    for (int i = 0; i < METHOD_COUNT; i++) {
        neuron_path *path = &l->paths[i];
        if (!neuron_descend(n, i, methods[i].neuron_rate, l->start_w, l->start_b, path)) return false;
        printf("%-9s %5g %9.5f %9.5f %11.1e", methods[i].name, methods[i].neuron_rate, path->w[NEURON_STEPS],
               path->b[NEURON_STEPS], path->loss[NEURON_STEPS]);
        const int steps = neuron_steps_to_goal(path);
        if (steps < 0)
            printf(" %14s\n", "not reached");
        else
            printf(" %14d\n", steps);
    }
    return true;
}

static bool survey(neuron *n, plot_map *map) {
    const double cell = 2 * map->reach / (PLOT_GRID - 1);
    for (int y = 0; y < PLOT_GRID; y++)
        for (int x = 0; x < PLOT_GRID; x++)
            if (!neuron_loss_at(n, x * cell - map->reach, y * cell - map->reach, &map->heights[y][x]))
                return false;
    return true;
}

/* The picture is four cells by two: the whole surface, then each optimizer's path above its loss. */
enum { CELL_WIDTH = 250, CELL_HEIGHT = 416, SIDE = 196, LEFT = 56, TOP = 62 };

static plot_panel map_panel(FILE *file, int cell, double low_w, double low_b, double span) {
    const int column = cell % 4, row = cell / 4;
    const double tick = span > 9 ? 3 : 2;
    return (plot_panel){file, LEFT + column * CELL_WIDTH,       TOP + row * CELL_HEIGHT,         SIDE,
                        SIDE, {low_w, low_w + span, tick, "w"}, {low_b, low_b + span, tick, "b"}};
}

/* The smallest square of the surface that holds the optimum and all that it can of every path. */
static void find_close_up(const lesson *l, double *low_w, double *low_b, double *span) {
    double left = l->best_w, right = left, bottom = l->best_b, top = bottom;
    for (const neuron_path *path = l->paths; path < l->paths + METHOD_COUNT; path++) {
        for (int step = 0; step <= NEURON_STEPS; step++) {
            left = fmin(left, path->w[step]);
            right = fmax(right, path->w[step]);
            bottom = fmin(bottom, path->b[step]);
            top = fmax(top, path->b[step]);
        }
    }
    *span = fmin(fmax(fmax(right - left, top - bottom) + 0.6, 4), 2 * REACH);
    *low_w = fmax(fmin((left + right - *span) / 2, REACH - *span), -REACH);
    *low_b = fmax(fmin((bottom + top - *span) / 2, REACH - *span), -REACH);
}

static void draw_start(FILE *file, double x, double y) {
    fprintf(file, "<circle cx='%.1f' cy='%.1f' r='4' fill='#fff' stroke='#000'/>\n", x, y);
}

static void draw_optimum(FILE *file, double x, double y) {
    fprintf(file, "<path d='M%.1f %.1fm-4-4l8 8m0-8l-8 8' %s/>\n", x, y, PLOT_LINE(PLOT_RED, 2));
}

static void end_map(const plot_panel *p, const lesson *l) {
    plot_end(p);
    draw_start(p->file, plot_x(p, l->start_w), plot_y(p, l->start_b));
    draw_optimum(p->file, plot_x(p, l->best_w), plot_y(p, l->best_b));
}

static void draw_overview(FILE *file, const lesson *l, const plot_panel *close_up) {
    const plot_panel p = map_panel(file, 0, -REACH, -REACH, 2 * REACH);
    const plot_axis w = close_up->x, b = close_up->y;
    const char *const dashed = PLOT_LINE(PLOT_BLACK, 1) " stroke-dasharray='4 3'";
    plot_text(file, p.left, p.top - 8, PLOT_BOLD, "The error surface");
    plot_begin(&p);
    plot_show_map(&p, &l->map);
    plot_line(&p, 5, (double[]){w.low, w.high, w.high, w.low, w.low},
              (double[]){b.low, b.low, b.high, b.high, b.low}, dashed);
    end_map(&p, l);

    const double x = p.left + 46, y = p.top + SIDE + 62;
    plot_text(file, 18, y - 22, "", "loss");
    plot_map_scale(file, &l->map, 22, y - 16, 130);
    draw_start(file, x + 13, y - 4);
    plot_text(file, x + 33, y, "", "start");
    draw_optimum(file, x + 13, y + 16);
    plot_text(file, x + 33, y + 20, "", "optimum");
    plot_key(file, x, y + 40, dashed, "the close-ups");
    plot_key(file, x, y + 60, PLOT_LINE(PLOT_BLACK, 3) " stroke-dasharray='0 8' stroke-linecap='round'",
             "a dot a step");
    plot_key(file, x, y + 80, PLOT_LINE(PLOT_BLUE, 1.6), "the path's loss");
    plot_key(file, x, y + 100, PLOT_LINE(PLOT_GREY, 1.6), "descent's loss");
}

static void draw_path(const plot_panel *p, const lesson *l, int method) {
    const neuron_path *path = &l->paths[method];
    plot_text(p->file, p->left, p->top - 8, PLOT_BOLD, "%s", methods[method].name);
    plot_text(p->file, p->left + SIDE, p->top - 8, PLOT_RIGHT, "rate %g", methods[method].neuron_rate);
    plot_begin(p);
    plot_show_map(p, &l->map);
    plot_line(p, NEURON_STEPS + 1, path->w, path->b, PLOT_LINE(PLOT_BLACK, 0.4));
    plot_dots(p, NEURON_STEPS + 1, path->w, path->b, PLOT_LINE(PLOT_BLACK, 2.8));
    end_map(p, l);
}

static void draw_loss(const plot_panel *above, const lesson *l, int method) {
    const bool leftmost = method == DESCENT || above->left == LEFT;
    const plot_panel p = {above->file,
                          above->left,
                          above->top + SIDE + 46,
                          SIDE,
                          100,
                          {1, NEURON_STEPS, 0, "steps"},
                          {1e-6, 1, 0, leftmost ? "loss" : NULL}};
    double steps[NEURON_STEPS];
    for (int i = 0; i < NEURON_STEPS; i++)
        steps[i] = i + 1;
    plot_begin(&p);
    if (method != DESCENT)
        plot_line(&p, NEURON_STEPS, steps, l->paths[DESCENT].loss + 1, PLOT_LINE(PLOT_GREY, 1.6));
    plot_line(&p, NEURON_STEPS, steps, l->paths[method].loss + 1, PLOT_LINE(PLOT_BLUE, 1.6));
    plot_end(&p);
}

static bool draw(const lesson *l) {
    const char *const title = "One sigmoid neuron, fitted to two points by seven optimizers";
    FILE *file = plot_open(l->output, 4 * CELL_WIDTH + 28, 2 * CELL_HEIGHT + 40, title);
    if (!file) return false;
    plot_text(file, LEFT, 26, PLOT_BOLD " font-size='16'", "%s", title);
    plot_define_map(file, &l->map);
    double low_w, low_b, span;
    find_close_up(l, &low_w, &low_b, &span);
    for (int method = 0; method < METHOD_COUNT; method++) {
        const plot_panel close_up = map_panel(file, method + 1, low_w, low_b, span);
        if (!method) draw_overview(file, l, &close_up);
        draw_path(&close_up, l, method);
        draw_loss(&close_up, l, method);
    }
    return plot_close(file, l->output);
}

int main(int argc, char **argv) {
    static lesson l = {"surface.svg",
                       .map = {REACH, .levels = {0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5}}};
    parse_options(argc, argv, &l);
    solve(&l);
    gdnn_context *ctx = gdnn_context_create(NULL);
    neuron n;
    const bool done = neuron_create(ctx, &n) && guess(&n, &l) && descend(&n, &l) && survey(&n, &l.map);
    if (!done) fprintf(stderr, "surface: %s\n", gdnn_error_message(ctx));
    neuron_free(&n);
    gdnn_context_free(ctx);
    return !(done && draw(&l));
}
