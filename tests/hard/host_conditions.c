/* The tour of the API gives the same results under each condition that a host may set. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): feenableexcept, MAP_ANONYMOUS */
#include "hard/host_tour.h"
#include "support/machine.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>

static journal calm, harsh;

static const struct { int rounding, traps; } float_modes[] = {{FE_UPWARD, FE_ALL_EXCEPT}, {FE_DOWNWARD, 0}};

TEST_EACH(traps_and_rounding_neither_act_nor_change, COUNT(float_modes)) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    take_tour(&calm);
    OK(gdnn_context_set(ctx, GDNN_THREADS, 2)); /* so that a worker inherits the mode */
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(float_modes[_i].rounding);
    feenableexcept(float_modes[_i].traps);
    take_tour(&harsh);
    fesetenv(FE_DFL_ENV);
    expect_same_journal(&harsh, &calm);
}

#ifdef __x86_64__
/* Audio hosts set SSE's mode alone. One flushes denormals and rounds toward zero; the other traps on reading
 * one. */
TEST_EACH(nor_does_a_mode_set_for_sse_alone, 2) {
    take_tour(&calm);
    __builtin_ia32_ldmxcsr(_i ? 0x1E80 : 0xFFC0);
    take_tour(&harsh);
    fesetenv(FE_DFL_ENV);
    expect_same_journal(&harsh, &calm);
}
#endif

TEST(a_decimal_comma_changes_no_result_and_no_file) {
    take_tour(&calm);
    const char *folder = getenv("TEST_LOCALES");
    SKIP_UNLESS(folder && !setenv("LOCPATH", folder, 1) && setlocale(LC_NUMERIC, "de_DE"));
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    take_tour(&harsh);
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    expect_same_journal(&harsh, &calm);
}

static _Thread_local volatile sig_atomic_t signals_here;
static _Atomic int signals_anywhere;

static void count_signal(int number) {
    signals_here++;
    signals_anywhere++;
}

TEST(a_storm_of_signals_fails_no_call_and_reaches_no_worker) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    take_tour(&calm);
    ck_assert(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL)); /* no SA_RESTART */
    ck_assert(!setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL));
    OK(gdnn_context_set(ctx, GDNN_THREADS, 2)); /* workers stop and start in the storm */
    take_tour(&harsh);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    expect_same_journal(&harsh, &calm);
    ck_assert(signals_here > 100 && signals_anywhere == signals_here);
}

static void *tour_on_thread(void *written) {
    take_tour(written);
    return NULL;
}

/* A sanitizer pads every frame, and OpenBLAS's thread-local variables alone would fill the stack. */
#if defined(SANITIZED) || defined(GDNN_WITH_CBLAS)
#define STACK (1 << 20)
#else
#define STACK (64 << 10)
#endif

TEST(a_stack_of_64_kib_is_enough_on_every_instruction_set) {
    const size_t guard = 1 << 20; /* too wide for a frame to step over */
    char *room = mmap(NULL, guard + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(room != MAP_FAILED && !mprotect(room + guard, STACK, PROT_READ | PROT_WRITE));
    pthread_attr_t attributes;
    ck_assert(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, room + guard, STACK));
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    FOR_EACH_ISA(isa) {
        pthread_t thread;
        ck_assert(!pthread_create(&thread, &attributes, tour_on_thread, &harsh) &&
                  !pthread_join(thread, NULL));
    }
    pthread_attr_destroy(&attributes);
    take_tour(&calm);
    expect_same_journal(&harsh, &calm);
}
