#include "plot.h"

#include <math.h>
#include <stdarg.h>

FILE *plot_open(const char *path, int width, int height, const char *title) {
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        return NULL;
    }
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' fill='#222'\n"
            " font-family='Helvetica,Arial,sans-serif' font-size='13' stroke-linejoin='round'>\n"
            "<title>%s</title>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
            width, height, width, height, title);
    return file;
}

bool plot_close(FILE *file, const char *path) {
    fputs("</svg>\n", file);
    const bool failed = ferror(file);
    if (fclose(file) || failed) {
        perror(path);
        return false;
    }
    printf("Wrote %s\n", path);
    return true;
}

void plot_text(FILE *file, double x, double y, const char *style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(file, "<text x='%.0f' y='%.0f' %s>", x, y, style);
    vfprintf(file, format, arguments);
    fputs("</text>\n", file);
    va_end(arguments);
}

void plot_key(FILE *file, double x, double y, const char *style, const char *text) {
    fprintf(file, "<path d='M%.0f %.0fh26' %s/>\n", x, y - 4, style);
    plot_text(file, x + 33, y, "", "%s", text);
}

/* Zero has no place on a logarithmic axis, so it goes out of sight. */
static double share(const plot_axis *axis, double value) {
    if (axis->tick > 0) return (value - axis->low) / (axis->high - axis->low);
    return log(fmax(value, axis->low / 10) / axis->low) / log(axis->high / axis->low);
}

double plot_x(const plot_panel *panel, double x) {
    return panel->left + share(&panel->x, x) * panel->width;
}

double plot_y(const plot_panel *panel, double y) {
    return panel->top + (1 - share(&panel->y, y)) * panel->height;
}

enum { MOST_TICKS = 16 };

/* A logarithmic axis has ticks at 1, 2, 3 and 5 of each decade, or at as many decades as fit. */
static int find_ticks(const plot_axis *axis, double pixels, double ticks[MOST_TICKS]) {
    const double decade = axis->tick > 0 ? 0 : pixels / log10(axis->high / axis->low);
    int count = 0;
    for (int i = -64; i <= 64 && count < MOST_TICKS; i++) {
        double value = i * axis->tick;
        if (decade > 110)
            value = (const double[]){1, 2, 3, 5}[i & 3] * pow(10, floor(i / 4.0));
        else if (decade > 0)
            value = pow(10, i * ceil(24 / decade));
        if (value >= axis->low && value <= axis->high) ticks[count++] = value;
    }
    return count;
}

static void label_tick(FILE *file, double x, double y, const char *style, const plot_axis *axis,
                       double value) {
    if (axis->tick == 0 && (axis->low < 1e-4 || axis->high > 1e4))
        plot_text(file, x, y, style, "10<tspan dy='-5' font-size='10'>%.0f</tspan>", log10(value));
    else
        plot_text(file, x, y, style, "%g", value);
}

void plot_begin(const plot_panel *p) {
    const double bottom = p->top + p->height;
    double ticks[MOST_TICKS];
    for (int i = 0, count = find_ticks(&p->x, p->width, ticks); i < count; i++) {
        const double x = plot_x(p, ticks[i]);
        fprintf(p->file, "<path d='M%.1f %gv%g' stroke='#e4e4e4'/><path d='M%.1f %gv4' stroke='#555'/>", x,
                p->top, p->height, x, bottom);
        label_tick(p->file, x, bottom + 18, PLOT_CENTRED, &p->x, ticks[i]);
    }
    for (int i = 0, count = find_ticks(&p->y, p->height, ticks); i < count; i++) {
        const double y = plot_y(p, ticks[i]);
        fprintf(p->file, "<path d='M%g %.1fh%g' stroke='#e4e4e4'/><path d='M%g %.1fh-4' stroke='#555'/>",
                p->left, y, p->width, p->left, y);
        label_tick(p->file, p->left - 6, y + 4, PLOT_RIGHT, &p->y, ticks[i]);
    }
    if (p->x.label) plot_text(p->file, p->left + p->width / 2, bottom + 34, PLOT_CENTRED, "%s", p->x.label);
    if (p->y.label)
        plot_text(p->file, -(p->top + p->height / 2), p->left - (p->y.tick > 0 ? 26 : 39),
                  PLOT_CENTRED " transform='rotate(-90)'", "%s", p->y.label);
    fprintf(p->file, "<svg x='%g' y='%g' width='%g' height='%g' viewBox='%g %g %g %g'>\n", p->left, p->top,
            p->width, p->height, p->left, p->top, p->width, p->height);
}

void plot_end(const plot_panel *p) {
    fprintf(p->file, "</svg>\n<rect x='%g' y='%g' width='%g' height='%g' fill='none' stroke='#555'/>\n",
            p->left, p->top, p->width, p->height);
}

/* Leaves out what the one before would hide, which keeps the file small. */
static void draw_points(const plot_panel *p, int count, const double *x, const double *y, const char *style,
                        bool joined) {
    double last_x = INFINITY, last_y = INFINITY;
    fprintf(p->file, "<path fill='none' %s %s d='", style, joined ? "" : "stroke-linecap='round'");
    for (int i = 0; i < count; i++) {
        const double at_x = plot_x(p, x[i]), at_y = plot_y(p, y[i]);
        if (i < count - 1 && hypot(at_x - last_x, at_y - last_y) < (joined ? 1.5 : 0.7)) continue;
        fprintf(p->file, "%c%.1f %.1f%s", joined && i ? 'L' : 'M', at_x, at_y, joined ? "" : "h0");
        last_x = at_x;
        last_y = at_y;
    }
    fputs("'/>\n", p->file);
}

void plot_line(const plot_panel *panel, int count, const double *x, const double *y, const char *style) {
    draw_points(panel, count, x, y, style, true);
}

void plot_dots(const plot_panel *panel, int count, const double *x, const double *y, const char *style) {
    draw_points(panel, count, x, y, style, false);
}

/* Lightness alone orders them, and black shows on all. */
static const char *const band_colours[PLOT_BANDS] = {"#ffffe5", "#f7fbc4", "#e4f4b5", "#c7e9b8", "#a3dbbd",
                                                     "#82cdc4", "#66bccb", "#55a7cd", "#4f8fc6", "#5073b8"};

enum { CELL = 20 }; /* the side of a cell, in the whole numbers that outlines are written in */

static double height_at(const plot_map *map, int x, int y) {
    return x < 0 || y < 0 || x >= PLOT_GRID || y >= PLOT_GRID ? INFINITY : map->heights[y][x];
}

/* Marching squares: walks once round a region lower than `level`, from its western edge at (x, y). The walk
 * stands on a point inside and faces one outside, and the outline passes between them. */
static void trace_outline(FILE *file, const plot_map *map, double level, int x, int y,
                          bool traced[PLOT_GRID][PLOT_GRID]) {
    long pen_x = 0, pen_y = 0;
    for (int dx = -1, dy = 0, count = 0; dx != -1 || !traced[y][x]; count++) {
        if (dx == -1) traced[y][x] = true;
        const double here = height_at(map, x, y);
        const double part = (level - here) / (height_at(map, x + dx, y + dy) - here);
        const long to_x = lround((x + part * dx) * CELL), to_y = lround((y + part * dy) * CELL);
        /* Neighbouring points add nothing to a smooth outline, but corners must stay. */
        if (!count || part == 0 || hypot((double)(to_x - pen_x), (double)(to_y - pen_y)) >= CELL) {
            fprintf(file, "%c%ld %ld", count ? 'l' : 'M', to_x - pen_x, to_y - pen_y);
            pen_x = to_x;
            pen_y = to_y;
        }
        const int side_x = -dy, side_y = dx;
        if (height_at(map, x + side_x, y + side_y) >= level) {
            dx = side_x;
            dy = side_y;
        } else if (height_at(map, x + side_x + dx, y + side_y + dy) >= level) {
            x += side_x;
            y += side_y;
        } else {
            x += side_x + dx;
            y += side_y + dy;
            dx = -side_x;
            dy = -side_y;
        }
    }
    fputc('z', file);
}

/* Each band is painted over the higher ones. */
void plot_define_map(FILE *file, const plot_map *map) {
    const int side = (PLOT_GRID - 1) * CELL;
    fprintf(file, "<defs><g id='map' fill-rule='evenodd'><rect width='%d' height='%d' fill='%s'/>\n", side,
            side, band_colours[PLOT_BANDS - 1]);
    for (int band = PLOT_BANDS - 2; band >= 0; band--) {
        const double level = map->levels[band];
        bool traced[PLOT_GRID][PLOT_GRID] = {0};
        fprintf(file, "<path fill='%s' d='", band_colours[band]);
        for (int y = 0; y < PLOT_GRID; y++)
            for (int x = 0; x < PLOT_GRID; x++)
                if (!traced[y][x] && height_at(map, x, y) < level && height_at(map, x - 1, y) >= level)
                    trace_outline(file, map, level, x, y, traced);
        fputs("'/>\n", file);
    }
    fputs("</g></defs>\n", file);
}

void plot_show_map(const plot_panel *p, const plot_map *map) {
    const double x = plot_x(p, -map->reach), y = plot_y(p, -map->reach), side = (PLOT_GRID - 1) * CELL;
    fprintf(p->file, "<use href='#map' transform='matrix(%g 0 0 %g %g %g)'/>\n",
            (plot_x(p, map->reach) - x) / side, (plot_y(p, map->reach) - y) / side, x, y);
}

void plot_map_scale(FILE *file, const plot_map *map, double left, double top, double height) {
    const double step = height / PLOT_BANDS;
    for (int band = 0; band < PLOT_BANDS; band++) {
        const double y = top + height - (band + 1) * step;
        fprintf(file,
                "<rect x='%g' y='%g' width='14' height='%g' fill='%s' stroke='#555' stroke-width='.5'/>",
                left, y, step, band_colours[band]);
        if (band < PLOT_BANDS - 1)
            plot_text(file, left + 18, y + 4, "font-size='12'", "%g", map->levels[band]);
    }
}
