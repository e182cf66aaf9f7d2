#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>

gdnn_context *ctx;
struct allocator_state allocator;

static void *allocate(void *user, size_t size, size_t alignment) {
    int64_t call = allocator.calls++;
    bool refuse = allocator.fail_at >= 0 &&
                  (allocator.keep_failing ? call >= allocator.fail_at : call == allocator.fail_at);
    void *block = refuse || size > (size_t)1 << 32 ? NULL : aligned_alloc(alignment, size);
    if (!block) return NULL;
    allocator.live_blocks++;
    allocator.bytes += (int64_t)size;
    return memset(block, 0xFF, size); /* NaN, for whoever reads before writing */
}

static void deallocate(void *user, void *block) {
    allocator.live_blocks--;
    free(block);
}

gdnn_context *counted_context(void) {
    gdnn_context *fresh = gdnn_context_create(
        &(gdnn_context_options){sizeof(gdnn_context_options), allocate, deallocate, NULL});
    /* The built-in kernels are the default only where they are fast, and tests of equal bits need them. */
    const char *backend = getenv("TEST_BACKEND");
    gdnn_context_set(fresh, GDNN_GEMM_BACKEND,
                     backend && !strcmp(backend, "cblas") ? GDNN_BACKEND_CBLAS : GDNN_BACKEND_BUILTIN);
    return fresh;
}

static struct kept {
    void *handle;
    void (*release)(void);
    struct kept *next;
} * kept;

void *keep(void *handle, void (*release)(void)) {
    ck_assert_msg(handle, "a constructor failed: %s", gdnn_error_message(ctx));
    struct kept *entry = malloc(sizeof *entry);
    *entry = (struct kept){handle, release, kept};
    kept = entry;
    return handle;
}

static void set_up(void) {
    allocator = (struct allocator_state){.fail_at = -1};
    ctx = counted_context();
}

static void tear_down(void) {
    while (kept) {
        struct kept entry = *kept;
        free(kept);
        ((void (*)(void *))entry.release)(entry.handle);
        kept = entry.next;
    }
    gdnn_context_free(ctx);
    ck_assert_msg(allocator.live_blocks == 0, "%lld blocks leaked", (long long)allocator.live_blocks);
}

static struct suite {
    const char *file;
    TCase *tests;
} suites[256];
static int suite_count;

void register_test(const char *file, const TTest *test, int count) {
    if (!suite_count || strcmp(suites[suite_count - 1].file, file) != 0)
        suites[suite_count++] = (struct suite){file, tcase_create("tests")};
    tcase_add_loop_test(suites[suite_count - 1].tests, test, 0, count);
}

static FILE *skips; /* a byte from the process of each */

void note_skip(void) {
    fputc('.', skips);
    fflush(skips);
}

int main(int argc, char **argv) {
    skips = tmpfile();
    if (!skips) return 1;
    SRunner *runner = srunner_create(NULL);
    for (int i = 0; i < suite_count; i++) {
        bool chosen = argc == 1;
        for (int a = 1; a < argc; a++)
            chosen |= strstr(suites[i].file, argv[a]) != NULL;
        if (!chosen) continue;
        Suite *suite = suite_create(suites[i].file);
        tcase_add_checked_fixture(suites[i].tests, set_up, tear_down);
        tcase_set_timeout(suites[i].tests, 120);
        suite_add_tcase(suite, suites[i].tests);
        srunner_add_suite(runner, suite);
    }
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    fseek(skips, 0, SEEK_END);
    const int skipped = (int)ftell(skips);
    fclose(skips);
    printf("%d passed, %d failed, %d skipped\n", run - failed - skipped, failed, skipped);
    return failed || !run;
}
