#include "fuzz/mutate.h"

#include "io/elements.h"

#include <stdlib.h>

static unsigned state;

static size_t below(size_t limit) {
    return (size_t)rand_r(&state) % limit;
}

#define ONE_OF(array) (array)[below(COUNT(array))]

/* A value, and where it lies. */
typedef struct place {
    json_t *parent, *value;
    const char *key; /* or NULL in a list */
    size_t index;
} place;

static json_t *json_inside(const json_t *string) {
    const char *text = json_string_value(string);
    return text && (*text == '[' || *text == '{') ? json_loads(text, 0, NULL) : NULL;
}

/* Draws among all the values below `parent`. A string counts for more if it is long enough to hold JSON. */
static void draw(json_t *parent, size_t *seen, place *drawn) {
    void *member = json_object_iter(parent);
    for (size_t i = 0; member || i < json_array_size(parent); i++) {
        const place here = {parent, member ? json_object_iter_value(member) : json_array_get(parent, i),
                            json_object_iter_key(member), i};
        const size_t weight = 1 + json_string_length(here.value) / 6;
        if (below(*seen += weight) < weight) *drawn = here;
        draw(here.value, seen, drawn);
        member = json_object_iter_next(parent, member);
    }
}

static place some_place(json_t *root) {
    place drawn = {0};
    draw(root, &(size_t){0}, &drawn);
    return drawn;
}

static json_t *other_integer(json_int_t old) {
    static const json_int_t edges[] = {63,        64,        65,        1024,      65536,    INT32_MAX,
                                       1LL << 31, 1LL << 32, 1LL << 47, 1LL << 62, INT64_MAX};
    switch (below(8)) {
    case 0: return json_integer(ONE_OF(edges));
    case 1: return json_integer(-ONE_OF(edges) - (json_int_t)below(2));
    case 2: return json_integer(old / 2 + (json_int_t)below(40));
    default: return json_integer((json_int_t)below(9) - 2);
    }
}

static json_t *other_string(const char *old) {
    static const char *const reals[] = {"0e0", "1e0", "-1e0", "5e-1", "1e-45", "3e38", "1e300", "9e15"};
    static const char *const types[] = {"F32", "F64", "F16", "BF16", "I64", "I32",
                                        "I8",  "U64", "U16", "BOOL", "F4"};
    if (gdnn_element_named(old)) return json_string(ONE_OF(types));
    if (!old[strspn(old, "0123456789-e")] && below(4)) return json_string(ONE_OF(reals));
    char text[1100] = "";
    const size_t length = strnlen(old, sizeof text);
    return json_stringn(text, LLVMFuzzerMutate(memcpy(text, old, length), length, sizeof text));
}

static json_t *other_value(json_t *root, const json_t *old) {
    if (json_is_integer(old) && below(8)) return other_integer(json_integer_value(old));
    if (json_is_string(old) && below(4)) return other_string(json_string_value(old));
    if (json_is_boolean(old) && below(4)) return json_boolean(json_is_false(old));
    return json_deep_copy(some_place(root).value);
}

static void put(const place *at, json_t *value) {
    if (at->key)
        json_object_set_new(at->parent, at->key, value);
    else
        json_array_set_new(at->parent, at->index, value);
}

/* Adds a neighbour. The keys listed are those that a file leaves out when they are zero. */
static void add_beside(json_t *root, const place *at) {
    static const char *const keys[] = {
        "no_bias",     "no_affine", "bidirectional", "takes_lengths", "takes_mask", "relu",
        "causal",      "cross",     "layers",        "axis",          "start",      "first_axis",
        "has_padding", "frozen",    "children",      "sources",       "callbacks"};
    const place other = some_place(root);
    if (!at->key)
        json_array_insert_new(at->parent, at->index, json_deep_copy(at->value));
    else if (below(2))
        json_object_set_new(at->parent, ONE_OF(keys), json_integer(1));
    else
        json_object_set_new(at->parent, other.key, json_deep_copy(other.value));
}

static void mutate_once(json_t *root) {
    const place at = some_place(root);
    if (!at.value) return;
    json_auto_t *inner = below(32) ? json_inside(at.value) : NULL;
    const size_t choice = below(8);
    if (inner) {
        mutate_once(inner);
        char *text = json_dumps(inner, JSON_COMPACT);
        put(&at, json_string(text));
        free(text);
    } else if (choice == 0) {
        (void)(at.key ? json_object_del(at.parent, at.key) : json_array_remove(at.parent, at.index));
    } else if (choice == 1) {
        add_beside(root, &at);
    } else {
        put(&at, other_value(root, at.value));
    }
}

bool mutate_json(json_t *root, unsigned seed) {
    state = seed;
    if (!root || !below(6)) return false;
    do
        mutate_once(root);
    while (!below(4));
    return true;
}

size_t lay_out(json_t *header, size_t most) {
    size_t end = 0;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        const char *dtype = json_string_value(json_object_get(entry, "dtype"));
        const gdnn_element_type *type = dtype ? gdnn_element_named(dtype) : NULL;
        if (!type) continue;
        const json_t *shape = json_object_get(entry, "shape");
        size_t bits = type->bits; /* may wrap, as a reader's might */
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            bits *= (size_t)json_integer_value(json_array_get(shape, axis));
        if (bits / 8 > most - end) continue;
        const json_int_t first = (json_int_t)end;
        end += bits / 8;
        json_object_set_new(entry, "data_offsets", json_pack("[II]", first, (json_int_t)end));
    }
    return end;
}

size_t write_header(const json_t *header, uint8_t *to, size_t room) {
    const uint64_t length = room < 8 ? 0 : json_dumpb(header, (char *)to + 8, room - 8, JSON_COMPACT);
    if (!length || length > room - 8) return 0;
    memcpy(to, &length, 8);
    return 8 + length;
}
