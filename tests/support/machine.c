#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): MAP_ANONYMOUS */
#include "support/machine.h"

#include "core/system.h"

#include <stdlib.h>
#include <sys/mman.h>

#define ROOM ((size_t)16 << 20)

enum gdnn_kernel_set switch_isa(enum gdnn_kernel_set previous) {
    enum gdnn_kernel_set isa = previous + 1;
    while (isa <= GDNN_LAST_ISA && !gdnn_cpu_has(isa))
        isa++;
    if (isa > GDNN_LAST_ISA) isa = GDNN_KERNELS_BEST;
    OK(gdnn_context_set(ctx, GDNN_KERNELS, isa));
    return isa;
}

float *fenced_floats(int fence, int64_t count) {
    static char *rooms[8];
    if (!rooms[fence]) {
        rooms[fence] = mmap(NULL, 2 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ck_assert(rooms[fence] != MAP_FAILED && !mprotect(rooms[fence], ROOM, PROT_READ | PROT_WRITE));
    }
    if (count * sizeof(float) > ROOM) ck_abort_msg("%lld floats do not fit", (long long)count);
    /* QEMU 7 reads the lanes that an AVX2 load masks off, as no CPU does. */
    const int64_t slack = getenv("TEST_LOOSE_FENCES") ? 256 : 0;
    float *values = (float *)(rooms[fence] + ROOM) - slack - count;
    for (int64_t i = 0; i < count; i++)
        values[i] = random_float();
    return values;
}
