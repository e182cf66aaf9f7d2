/* Just enough SVG for the lecture's pictures. Positions are in pixels, and texts are the program's own, so
 * they are written as they are. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* From Okabe and Ito's palette, whose colours stay apart under colour blindness. */
#define PLOT_RED "#d55e00"
#define PLOT_BLUE "#0072b2"
#define PLOT_BLACK "#000"
#define PLOT_GREY "#b8b8b8"

/* Attributes of texts and lines. */
#define PLOT_BOLD "font-weight='bold'"
#define PLOT_CENTRED "text-anchor='middle'"
#define PLOT_RIGHT "text-anchor='end'"
#define PLOT_LINE(colour, width) "stroke='" colour "' stroke-width='" #width "'"

typedef struct plot_axis {
    double low, high;
    double tick;       /* the distance between ticks, or 0 for a logarithmic axis */
    const char *label; /* may be NULL */
} plot_axis;

typedef struct plot_panel {
    FILE *file;
    double left, top, width, height;
    plot_axis x, y;
} plot_panel;

/* These two say on stderr why they failed. */
FILE *plot_open(const char *path, int width, int height, const char *title);
bool plot_close(FILE *file, const char *path);

__attribute__((format(printf, 5, 6))) void plot_text(FILE *file, double x, double y, const char *style,
                                                     const char *format, ...);

/* A sample of a line and what it stands for. `y` is the text's baseline. */
void plot_key(FILE *file, double x, double y, const char *style, const char *text);

/* From a panel's values to pixels. */
double plot_x(const plot_panel *panel, double x);
double plot_y(const plot_panel *panel, double y);

/* Draws the axes. What is drawn until plot_end() is clipped to the panel. */
void plot_begin(const plot_panel *panel);
void plot_end(const plot_panel *panel);

void plot_line(const plot_panel *panel, int count, const double *x, const double *y, const char *style);

/* Each dot is as wide as the style's stroke. */
void plot_dots(const plot_panel *panel, int count, const double *x, const double *y, const char *style);

/* Heights on a square grid over [-reach, reach], as bands of colour between rising levels. */
enum { PLOT_GRID = 121, PLOT_BANDS = 10 };
typedef struct plot_map {
    double reach;
    double levels[PLOT_BANDS - 1];
    double heights[PLOT_GRID][PLOT_GRID]; /* by y, then x */
} plot_map;

/* A picture defines one map, which any of its panels may then show. */
void plot_define_map(FILE *file, const plot_map *map);
void plot_show_map(const plot_panel *panel, const plot_map *map);
void plot_map_scale(FILE *file, const plot_map *map, double left, double top, double height);
