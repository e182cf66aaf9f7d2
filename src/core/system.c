#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): sched_getaffinity, MADV_HUGEPAGE */
#include "core/system.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

bool gdnn_cpu_has(gdnn_isa isa) {
#if defined(__x86_64__)
    /* These also check that the operating system saves the wide registers. */
    __builtin_cpu_init();
    if (isa == GDNN_KERNELS_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi");
    if (isa == GDNN_KERNELS_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == GDNN_KERNELS_NEON) return true;
#endif
    return isa == GDNN_KERNELS_PORTABLE;
}

bool gdnn_cpu_has_bfloat16(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

#ifdef __linux__

#define PATH_SIZE 512

/* Reads the start of a file as text, which is empty if there is no such file. stdio would call malloc. */
static char *read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_SIZE + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

/* Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file. Version 1 has two files, and -1 for none. */
static int64_t quota_of_group(const char *folder, bool version_2) {
    char text[64], *rest;
    int64_t quota =
        strtoll(read_text(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, 64), &rest, 10);
    if (quota <= 0) return INT64_MAX;
    int64_t period = strtoll(version_2 ? rest : read_text(folder, "cpu.cfs_period_us", text, 64), NULL, 10);
    return period > 0 ? quota / period : INT64_MAX;
}

/* The tightest quota from the process's group up to the root, which is all that a container sees. */
static int64_t quota_along(const char *groups, const char *group, bool version_2) {
    char folder[PATH_SIZE];
    const char *controller = version_2 ? "" : "/cpu";
    const size_t root_length = strlen(groups) + strlen(controller);
    snprintf(folder, sizeof folder, "%s%s%s", groups, controller, group);
    int64_t cpus = INT64_MAX;
    for (; strlen(folder) >= root_length; *strrchr(folder, '/') = '\0')
        cpus = gdnn_min(cpus, quota_of_group(folder, version_2));
    return cpus;
}

/* Lines are "ID:CONTROLLERS:PATH", with no controllers for version 2. */
int64_t gdnn_cgroup_cpus(const char *process, const char *groups) {
    char text[4096], *position;
    int64_t cpus = INT64_MAX;
    char *line = strtok_r(read_text(process, "cgroup", text, sizeof text), "\n", &position);
    for (; line; line = strtok_r(NULL, "\n", &position)) {
        const char *group = strstr(line, ":/");
        bool version_2 = strstr(line, "::/");
        if (group && (version_2 || strstr(line, ":cpu,") || strstr(line, "cpu:/")))
            cpus = gdnn_min(cpus, quota_along(groups, group + 1, version_2));
    }
    return cpus;
}

#endif

int32_t gdnn_usable_cpus(void) {
    int64_t cpus;
#ifdef __linux__
    cpu_set_t allowed;
    cpus =
        sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    cpus = gdnn_min(cpus, gdnn_cgroup_cpus("/proc/self", "/sys/fs/cgroup"));
#else
    cpus = sysconf(_SC_NPROCESSORS_ONLN);
#endif
    return (int32_t)gdnn_max(1, gdnn_min(cpus, GDNN_MAX_THREADS));
}

int64_t gdnn_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void *gdnn_system_allocate(void *user, size_t size, size_t alignment) {
    void *block;
#ifdef MADV_HUGEPAGE
    /* Huge pages spare a pass over a large array its TLB misses. */
    const size_t huge_page = (size_t)2 << 20;
    if (size >= huge_page) {
        if (posix_memalign(&block, huge_page, size)) return NULL;
        madvise(block, size / huge_page * huge_page, MADV_HUGEPAGE);
        return block;
    }
#endif
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

void gdnn_system_deallocate(void *user, void *block) {
    free(block);
}
