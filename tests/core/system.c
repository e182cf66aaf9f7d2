/* How many CPUs the process may use, and the default allocator. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): sched_setaffinity */
#include "core/system.h"

#include "support/tensors.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNLIMITED INT64_MAX

static const struct {
    const char *membership, *files[3][2];
    int64_t cpus;
} groups[] = {
    {"0::/\n", {{"cpu.max", "300000 100000\n"}}, 3},
    {"0::/\n", {{"cpu.max", "max 100000\n"}}, UNLIMITED},
    {"0::/\n", {{"cpu.max", "300000\n"}}, UNLIMITED},
    {"0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "250000 100000\n"}}, 2},
    {"0::/a/b\n", {{"a/b/cpu.max", "50000 10000\n"}, {"cpu.max", "900000 100000\n"}}, 5},
    {"0::/hidden/from/a/container\n", {{"cpu.max", "400000 100000\n"}}, 4},
    {"5:memory:/\n4:cpu,cpuacct:/a\n",
     {{"cpu/a/cpu.cfs_quota_us", "600\n"}, {"cpu/a/cpu.cfs_period_us", "100\n"}},
     6},
    {"4:cpuacct,cpu:/\n0::/\n", {{"cpu/cpu.cfs_quota_us", "700\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, 7},
    {"4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, UNLIMITED},
    {"3:cpuset:/\nnonsense\n",
     {{"cpu/cpu.cfs_quota_us", "700\n"}, {"cpu/cpu.cfs_period_us", "100\n"}},
     UNLIMITED},
};

static void write_text(const char *name, const char *text) {
    FILE *file = fopen(name, "w");
    ck_assert(file && fputs(text, file) >= 0 && !fclose(file));
}

static int remove_entry(const char *name, const struct stat *status, int type, struct FTW *position) {
    return remove(name);
}

TEST_EACH(the_tightest_quota_of_the_group_and_those_above_it_holds, COUNT(groups)) {
    char root[] = "/tmp/gdnn-cgroup.XXXXXX";
    ck_assert(mkdtemp(root) && !chdir(root));
    ck_assert(!mkdir("a", 0700) && !mkdir("a/b", 0700) && !mkdir("cpu", 0700) && !mkdir("cpu/a", 0700));
    write_text("cgroup", groups[_i].membership);
    for (int f = 0; groups[_i].files[f][0]; f++)
        write_text(groups[_i].files[f][0], groups[_i].files[f][1]);
    const int64_t cpus = gdnn_cgroup_cpus(root, root);
    nftw(root, remove_entry, 4, FTW_DEPTH);
    ck_assert_int_eq(cpus, groups[_i].cpus);
}

TEST(a_process_held_to_one_cpu_gets_one_thread) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert(!sched_setaffinity(0, sizeof one, &one));
    int64_t threads;
    OK(gdnn_context_get(KEEP(counted_context()), GDNN_THREADS, &threads));
    ck_assert_int_eq(threads, 1);
}

TEST(the_default_allocator_aligns_to_a_cache_line_and_large_arrays_to_a_huge_page) {
    gdnn_context *plain = KEEP(gdnn_context_create(NULL));
    ck_assert_int_eq((uintptr_t)floats(KEEP(gdnn_tensor_create(plain, GDNN_U8, SHAPE(1)))) % 64, 0);
    ck_assert_int_eq((uintptr_t)floats(KEEP(gdnn_tensor_create(plain, GDNN_U8, SHAPE(3 << 20)))) % (2 << 20),
                     0);
}

#ifndef SANITIZED /* whose allocators end the process instead */
TEST(more_than_the_address_space_is_out_of_memory) {
    gdnn_context *plain = KEEP(gdnn_context_create(NULL));
    ck_assert(!gdnn_tensor_create(plain, GDNN_F64, SHAPE((int64_t)1 << 47)));
    ck_assert_int_eq(gdnn_error_status(plain), GDNN_OUT_OF_MEMORY);
}
#endif
