/* Reads a command line by a table of flags, for the examples that have many. */
#pragma once

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FLAGS = 24, FIRST_FLAG = 256 /* for getopt, past any letter */ };

/* A flag sets one of the four variables, which holds the default until then. */
typedef struct flag {
    const char *name;  /* NULL ends a table */
    const char *takes; /* a word for its value, or NULL for a switch */
    const char *help;
    const char **text;
    int64_t *count;
    double *real; /* above 0 */
    bool *on;
    bool may_be_zero; /* of a count */
} flag;

typedef struct command {
    const char *program;
    const char *operand; /* a word for its one further argument, or NULL if it has none */
    const flag *flags;
} command;

static inline _Noreturn void exit_with_usage(const command *c, int status) {
    FILE *stream = status ? stderr : stdout;
    fprintf(stream, "usage: %s [options]%s%s\n", c->program, c->operand ? " " : "",
            c->operand ? c->operand : "");
    if (status) fputs("--help lists the options.\n", stream);
    for (const flag *f = c->flags; f->name && !status; f++) {
        printf("  --%s %-*s %s", f->name, 16 - (int)strlen(f->name), f->takes ? f->takes : "", f->help);
        if (f->text && *f->text) printf(" (%s)", *f->text);
        if (f->count) printf(" (%" PRId64 ")", *f->count);
        if (f->real && *f->real > 0) printf(" (%g)", *f->real);
        putchar('\n');
    }
    exit(status);
}

static inline _Noreturn void refuse_flag(const command *c, const char *name, const char *expected,
                                         const char *value) {
    fprintf(stderr, "%s: --%s takes %s, got \"%s\"\n", c->program, name, expected, value);
    exit_with_usage(c, 2);
}

static inline void set_flag(const command *c, const flag *f, const char *value) {
    char *end;
    if (f->text) *f->text = value;
    if (f->on) *f->on = true;
    if (f->count) {
        *f->count = strtoll(value, &end, 10);
        if (end == value || *end || *f->count < (f->may_be_zero ? 0 : 1) || *f->count > INT32_MAX)
            refuse_flag(c, f->name, f->may_be_zero ? "a whole number" : "a positive whole number", value);
    }
    if (f->real) {
        *f->real = strtod(value, &end);
        if (*end || !isnormal(*f->real) || *f->real < 0) refuse_flag(c, f->name, "a positive number", value);
    }
}

/* Returns the operand. Exits if the command line is wrong, or asks for help. */
static inline const char *parse_command(const command *c, int argc, char **argv) {
    struct option known[MOST_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < MOST_FLAGS && c->flags[i].name; i++)
        known[i + 1] = (struct option){c->flags[i].name, c->flags[i].takes != NULL, NULL, FIRST_FLAG + i};
    for (int found; (found = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (found < FIRST_FLAG) exit_with_usage(c, found == 'h' ? 0 : 2);
        set_flag(c, &c->flags[found - FIRST_FLAG], optarg);
    }
    if (argc - optind != (c->operand != NULL)) exit_with_usage(c, 2);
    return argv[optind];
}
