#include "io/parse.h"

#include <errno.h>
#include <string.h>

#define MAX_DEPTH 8
#define MAX_VALUES (1 << 20)
#define PIECE_BYTES 2048 /* whose tree stays in L1 */

/* A stretch of the text, which is parsed by itself. */
typedef struct piece {
    const char *what, *text;
    size_t first, end;
    size_t longest; /* no token in it has more bytes */
} piece;

/* The position of the quote that closes the string opened at `at`, or else past the end. */
static size_t end_of_string(const char *text, size_t at, size_t length) {
    for (at++; at < length && text[at] != '"'; at++)
        at += text[at] == '\\';
    return at;
}

/* Checks a piece against the limits, and ends it early at any outermost comma from `least_end` on. */
static gdnn_status survey(gdnn_context *ctx, piece *p, size_t least_end) {
    int depth = 0, values = 0;
    for (size_t at = p->first, run_start = at; at < p->end; at++) {
        const char c = p->text[at];
        if (c == '"') at = end_of_string(p->text, at, p->end);
        if (at + 1 - run_start > p->longest) p->longest = at + 1 - run_start;
        if (c == ',' || c == ':') run_start = at + 1;
        if (c == ',' && depth == 1 && at >= least_end) p->end = at;
        const bool opens = c == '[' || c == '{';
        depth += opens - (c == ']' || c == '}');
        values += opens || c == ',';
        if (depth > MAX_DEPTH)
            return gdnn_malformed(ctx, "its %s nests deeper than the limit of %d", p->what, MAX_DEPTH);
        if (values > MAX_VALUES)
            return gdnn_malformed(ctx, "its %s has more than the limit of %d values", p->what, MAX_VALUES);
        /* No file needs one, and jansson would read it through the locale. */
        if (c == '.') return gdnn_malformed(ctx, "its %s has a stray decimal point at byte %zu", p->what, at);
    }
    return GDNN_OK;
}

gdnn_status gdnn_check_readable(gdnn_context *ctx, const char *what, const gdnn_text *text) {
    if (!survey(ctx, &(piece){what, text->buffer.data, .end = text->length}, SIZE_MAX)) return GDNN_OK;
    return gdnn_invalid(ctx, "the file could not be read back: %s", gdnn_error_message(ctx));
}

/* Jansson (2.14) overlooks a failure to double the buffer that holds a token, and then drops a character,
 * reads past the end, or aborts. So it is fed ["   ...   ", TEXT], where that first string makes the buffer
 * as large as it need ever be. A space that is dropped does no harm, and if even the last one fails, the feed
 * ends. */
enum { OPENING, SPACES, LAST_SPACE, COMMA, TEXT, CLOSING, FED };

typedef struct feed {
    struct stretch {
        const char *bytes; /* or NULL for spaces */
        size_t length;
    } stretches[FED];
    int next;
} feed;

static size_t feed_parser(void *to, size_t room, void *user) {
    feed *f = user;
    if (f->next == FED || (f->next == COMMA && errno == ENOMEM)) return 0;
    if (f->next == LAST_SPACE) errno = 0;
    struct stretch *s = &f->stretches[f->next];
    const size_t length = room < s->length ? room : s->length;
    if (s->bytes) {
        memcpy(to, s->bytes, length);
        s->bytes += length;
    } else {
        memset(to, ' ', length);
    }
    f->next += !(s->length -= length);
    return length;
}

static gdnn_status parse_piece(gdnn_context *ctx, const piece *p, json_t **value) {
    size_t spaces = 8;
    while (2 * spaces <= p->longest + 1)
        spaces *= 2;
    spaces += 4; /* a little past the last doubling */
    feed f = {{{"[\"", 2},
               {NULL, spaces},
               {NULL, 1},
               {"\",", 2},
               {p->text + p->first, p->end - p->first},
               {"]", 1}},
              OPENING};
    json_error_t error;
    errno = 0;
    json_auto_t *pair = json_load_callback(feed_parser, &f, JSON_REJECT_DUPLICATES, &error);
    *value = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
    if (*value) return GDNN_OK;
    if (pair) return gdnn_malformed(ctx, "its %s is not valid JSON: it has a stray comma", p->what);
    /* Jansson calls a string that it could not allocate an invalid token. */
    if (errno == ENOMEM || !*error.text) return gdnn_no_json_memory(ctx);
    const size_t at = p->first + (size_t)error.position - (spaces + 5);
    return gdnn_malformed(ctx, "its %s is not valid JSON: %s, at byte %zu", p->what, error.text,
                          at < p->end ? at : p->end);
}

gdnn_status gdnn_json_parse(gdnn_context *ctx, const char *what, const char *text, size_t length,
                            json_t **value) {
    piece whole = {what, text, .end = length};
    GDNN_TRY(survey(ctx, &whole, SIZE_MAX));
    return parse_piece(ctx, &whole, value);
}

/* A comma between two pieces becomes the closing brace of one, and then the opening brace of the next. */
gdnn_status gdnn_json_parse_members(gdnn_context *ctx, const char *what, char *text, size_t length,
                                    gdnn_member_reader *read, void *user) {
    for (size_t first = 0;;) {
        piece p = {what, text, first, .end = length};
        GDNN_TRY(survey(ctx, &p, first + PIECE_BYTES));
        const bool last = p.end == length;
        if (!last) text[p.end++] = '}';
        json_auto_t *members = NULL;
        GDNN_TRY(parse_piece(ctx, &p, &members));
        if (!json_is_object(members)) return gdnn_malformed(ctx, "its %s is not a JSON object", what);
        if (!json_object_size(members) && (first || !last))
            return gdnn_malformed(ctx, "its %s is not valid JSON: it has a stray comma", what);
        const char *key;
        json_t *value;
        json_object_foreach(members, key, value) {
            GDNN_TRY(read(user, key, value));
        }
        if (last) return GDNN_OK;
        text[first = p.end - 1] = '{';
    }
}
