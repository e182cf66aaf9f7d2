/* Check, with tests that register themselves. Each runs in a process of its own, and is given `ctx`: a
 * context whose allocator counts. A test that leaks from it fails. */
#pragma once

#include <check.h>
#include <gdnn.h>
#include <stdbool.h>
#include <string.h>

/* Defined under AddressSanitizer or ThreadSanitizer, as GCC and Clang each tell it. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Runs the body `count` times, with `_i` from 0. */
#define TEST_EACH(name, count)                                       \
    static void name##_body(int _i);                                 \
    START_TEST(name) {                                               \
        name##_body(_i);                                             \
    }                                                                \
    END_TEST                                                         \
    __attribute__((constructor)) static void name##_register(void) { \
        register_test(__FILE__, name, count);                        \
    }                                                                \
    static void name##_body(int _i)
#define TEST(name) TEST_EACH(name, 1)

void register_test(const char *file, const TTest *test, int count);

extern gdnn_context *ctx;

/* What the allocator of `ctx` has done, and when it is to refuse. */
extern struct allocator_state {
    _Atomic int64_t calls, live_blocks;
    int64_t fail_at; /* the value of `calls` at which to refuse, or -1 */
    bool keep_failing;
    _Atomic int64_t bytes; /* granted so far, whether or not they came back */
} allocator;

/* Another context on that allocator. */
gdnn_context *counted_context(void);

/* Has a handle freed when the test ends, and gives it back. The handle must not be NULL. */
#define KEEP(handle)                                                                                  \
    ((__typeof__(handle))keep(handle, (void (*)(void)) _Generic((handle), gdnn_context *              \
                                                                : gdnn_context_free, gdnn_tensor *    \
                                                                : gdnn_tensor_free, gdnn_layer *      \
                                                                : gdnn_layer_free, gdnn_net *         \
                                                                : gdnn_net_free, gdnn_loss *          \
                                                                : gdnn_loss_free, gdnn_optimizer *    \
                                                                : gdnn_optimizer_free, gdnn_batches * \
                                                                : gdnn_batches_free)))
void *keep(void *handle, void (*release)(void));

/* Ends a test that this machine cannot run, and counts it as skipped. */
#define SKIP_UNLESS(condition) \
    do {                       \
        if (!(condition)) {    \
            note_skip();       \
            return;            \
        }                      \
    } while (0)
void note_skip(void);

#define OK(call) ck_assert_msg((call) == GDNN_OK, "%s: %s", #call, gdnn_error_message(ctx))

/* The call gives `status`, and the message of `ctx` holds `words`. */
#define FAILS(call, status, words)                                                           \
    do {                                                                                     \
        ck_assert_int_eq(call, status);                                                      \
        ck_assert_msg(strstr(gdnn_error_message(ctx), words), "\"%s\" is not in: %s", words, \
                      gdnn_error_message(ctx));                                              \
    } while (0)
#define REFUSED(constructor, status, words) \
    FAILS((constructor) ? GDNN_OK : gdnn_error_status(ctx), status, words)
