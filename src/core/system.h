/* What gdnn asks of the CPU and the operating system. Calls that only Linux has are in system.c alone. */
#pragma once

#include "kernels/table.h"

/* The sets are numbered from 1 to this. Of two that a CPU has, the later is the faster. */
#define GDNN_LAST_ISA GDNN_KERNELS_NEON

bool gdnn_cpu_has(gdnn_isa isa);
bool gdnn_cpu_has_bfloat16(void);

/* How many CPUs the process may keep busy, given its affinity and its cgroup's quota. */
int32_t gdnn_usable_cpus(void);

/* On Linux: the whole CPUs that quotas allow, or INT64_MAX. It takes the folders to read them from. */
int64_t gdnn_cgroup_cpus(const char *process, const char *groups);

int64_t gdnn_nanoseconds(void);

/* The default allocator. */
void *gdnn_system_allocate(void *user, size_t size, size_t alignment);
void gdnn_system_deallocate(void *user, void *block);

/* Goes in the body of a loop that waits for another thread. */
static inline void gdnn_cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
