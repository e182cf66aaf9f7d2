/* Random numbers, text and options, right and wrong. */
#include "hard/random_call.h"

#include "core/random.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

int64_t draw_below(int64_t limit) {
    scene.random_state = gdnn_random_bits(scene.random_state, 1);
    return (int64_t)((scene.random_state >> 1) % (uint64_t)limit);
}

bool one_in(int64_t odds) {
    return !draw_below(odds);
}

bool slips(void) {
    return scene.slip_odds && one_in(scene.slip_odds);
}

int64_t an_integer(int64_t least, int64_t most) {
    if (!slips()) return least + draw_below(most - least + 1);
    if (one_in(2)) return ONE_OF(int64_t, least - 1, most + 1, -2, -1, 0, 1, 2, 3, 9, 33);
    return ONE_OF(int64_t, INT64_MIN, -INT64_MAX, INT32_MIN, 65, 257, 1025, 65537, INT32_MAX, 1LL << 31,
                  1LL << 32, (1LL << 32) + 1, (1LL << 48) - 1, 1LL << 48, INT64_MAX / 2, INT64_MAX);
}

int32_t an_int32(int32_t least, int32_t most) {
    const int64_t value = an_integer(least, most);
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

int32_t exactly(int32_t value) {
    return an_int32(value, value);
}

double a_real(double least, double most) {
    if (!slips()) return least + (most - least) * (double)draw_below(1024) / 1024;
    return ONE_OF(double, NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 0.5, 2, 1e-40, 1e-310, 1 - 1e-16, 1e19,
                  0x1p31, 0x1p53, FLT_MAX, -FLT_MAX, DBL_MAX);
}

const char *a_text(const char *text) {
    if (!slips()) return text;
    if (one_in(4)) {
        const size_t length = ONE_OF(size_t, 39, 40, GDNN_MAX_NAME, GDNN_MAX_NAME + 1, 1023, 1024, 5000);
        return memset(host_block(length + 1), ONE_OF(char, 'a', 'a', '*', ','), length);
    }
    return ONE_OF(const char *, NULL, "", " ", ",", ".", "*", "0", "a", "x", "x, x", "x,", "a:1", "a:-1",
                  "a:", "a:99999999999999999999", "0.", "*.*.*", "gdnn.format", "%s%n", "\x1b[2J",
                  "\xff\xfe");
}

static struct block {
    struct block *next;
    void *data;
} * blocks;

void *host_block(size_t bytes) {
    struct block *block = malloc(sizeof *block);
    *block = (struct block){blocks, calloc(1, bytes)};
    blocks = block;
    return block->data;
}

void *host_copy(const void *data, size_t bytes) {
    return bytes ? memcpy(host_block(bytes), data, bytes) : NULL;
}

void free_host_blocks(void) {
    for (struct block *next; blocks; blocks = next) {
        next = blocks->next;
        free(blocks->data);
        free(blocks);
    }
}

const void *some_options(const void *options, size_t size) {
    if (!slips()) return host_copy(options, size);
    if (one_in(4)) return NULL;
    const uint64_t claimed = ONE_OF(uint64_t, 0, 1, 8, 12, size - 8, size - 4, size + 8, size + 64);
    const size_t room = claimed < sizeof claimed ? sizeof claimed : claimed;
    char *copy = host_block(room);
    memcpy(copy, options, room < size ? room : size);
    memcpy(copy, &claimed, sizeof claimed);
    if (room > size) copy[room - 1] = (char)draw_below(2); /* a field from the future, set or not */
    return copy;
}
