#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): syscall */
#include "support/tensors.h"

/* A sanitizer's runtime makes system calls of its own. */
#if defined(__linux__) && !defined(SANITIZED)
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUIET, FAILED, NO_SECCOMP };

/* In seccomp's strict mode, any system call but read, write and exit kills the process. */
static long stream_blocks(gdnn_net *net, const gdnn_tensor *x, gdnn_tensor *y, bool calls_the_kernel) {
    const int64_t allocations = allocator.calls;
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) return NO_SECCOMP;
    for (int block = 0; block < 100; block++)
        if (gdnn_predict(net, x, y) || (block == 50 && gdnn_reset_state(net))) return FAILED;
    if (calls_the_kernel) syscall(SYS_getpid);
    return allocator.calls == allocations ? QUIET : FAILED;
}

/* The second run shows that a system call would be noticed. */
TEST_EACH(a_reserved_net_on_one_thread_neither_allocates_nor_calls_the_kernel, 2) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_gru(ctx, 1, 32, NULL), gdnn_dense(ctx, 32, 1, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_tensor *x = random_tensor(SHAPE(1, 64, 1)), *y = random_tensor(SHAPE(1, 64, 1));
    OK(gdnn_net_set(net, GDNN_CARRY_STATE, 1));
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){x}, GDNN_PREDICT_ONLY));
    const pid_t child = fork();
    if (!child) syscall(SYS_exit, stream_blocks(net, x, y, _i));
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    SKIP_UNLESS(!WIFEXITED(status) || WEXITSTATUS(status) != NO_SECCOMP);
    ck_assert(_i ? WIFSIGNALED(status) : WIFEXITED(status) && WEXITSTATUS(status) == QUIET);
}
#endif
