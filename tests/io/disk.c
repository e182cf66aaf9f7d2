/* Files by path, and disks that fail. */
#include "io/file.h"
#include "io/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static gdnn_layer *dense_model(int64_t width) {
    return KEEP(gdnn_dense(ctx, width, width, NULL));
}

static void expect_file_holds(const char *path, gdnn_layer *model) {
    expect_equal(flat_parameters(KEEP(gdnn_load_model(keep_file(gdnn_file_open(ctx, path))))),
                 flat_parameters(model));
}

/* A write past the limit fails, or ends the process, according to the handling of SIGXFSZ. */
static gdnn_status save_with_little_room(gdnn_layer *model, const char *path, void (*handling)(int)) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    void (*before)(int) = signal(SIGXFSZ, handling);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, limit.rlim_max});
    const gdnn_status status = gdnn_save(model, path, NULL);
    setrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, before);
    return status;
}

/* The disk fills in the last write, or in an earlier one. */
TEST_EACH(a_save_that_fails_midway_leaves_the_old_file_and_no_other, 2) {
    const char *path = scratch_path();
    gdnn_layer *old = dense_model(3);
    OK(gdnn_save(old, path, NULL));
    const gdnn_status status = save_with_little_room(dense_model(_i ? 512 : 158), path, SIG_IGN);
    FAILS(status, GDNN_IO_ERROR, "cannot be written");
    expect_file_holds(path, old);
}

static void die(int signal) {
    raise(SIGKILL);
}

TEST(a_kill_during_a_save_leaves_the_old_file) {
    const char *path = scratch_path();
    gdnn_layer *old = dense_model(3), *large = dense_model(512);
    OK(gdnn_save(old, path, NULL));
    const pid_t child = fork();
    if (!child) _exit(save_with_little_room(large, path, die));
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    expect_file_holds(path, old);
    char temporary[128];
    snprintf(temporary, sizeof temporary, "%.*s/gdnn-%d-0.tmp", (int)(strrchr(path, '/') - path), path,
             (int)child);
    ck_assert(!unlink(temporary));
}

TEST(a_save_follows_a_link_and_keeps_the_permissions) {
    const char *path = scratch_path(), *link = scratch_path();
    OK(gdnn_save(dense_model(3), path, NULL));
    ck_assert(!chmod(path, 0640) && !symlink(path, link));
    gdnn_layer *model = dense_model(200);
    OK(gdnn_save(model, link, NULL));
    expect_file_holds(path, model);
    struct stat status;
    ck_assert(!stat(path, &status) && (status.st_mode & 0777) == 0640);
}

TEST(a_save_follows_links_to_a_file_that_is_not_there_yet) {
    const char *path = scratch_path(), *relative = scratch_path(), *absolute = scratch_path();
    char from_next_door[64];
    snprintf(from_next_door, sizeof from_next_door, "..%s", path + strlen("/tmp"));
    ck_assert(!symlink(from_next_door, relative) && !symlink(relative, absolute));
    gdnn_layer *model = dense_model(3);
    OK(gdnn_save(model, absolute, NULL));
    expect_file_holds(path, model);
    ck_assert(!unlink(path) && !symlink(absolute, path));
    FAILS(gdnn_save(model, absolute, NULL), GDNN_IO_ERROR, strerror(ELOOP));
}

TEST(a_save_in_the_working_folder_passes_over_a_temporary_file_that_is_there) {
    const char *path = scratch_path();
    char folder[64], taken[64];
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    snprintf(taken, sizeof taken, "gdnn-%d-0.tmp", (int)getpid());
    const int back = open(".", O_RDONLY);
    ck_assert(!chdir(folder) && !mkdir(taken, 0700));
    gdnn_layer *model = dense_model(3);
    OK(gdnn_save(model, "file", NULL));
    ck_assert(!rmdir(taken) && !fchdir(back) && !close(back));
    expect_file_holds(path, model);
}

TEST(what_is_no_regular_file_is_refused_without_waiting) {
    const char *path = scratch_path();
    REFUSED(gdnn_file_open(ctx, path), GDNN_IO_ERROR, "file: cannot be opened");
    ck_assert(!mkfifo(path, 0600));
    REFUSED(gdnn_file_open(ctx, path), GDNN_IO_ERROR, "not a regular file");
    FAILS(gdnn_save(dense_model(3), path, NULL), GDNN_IO_ERROR, "not a regular file");
}

TEST(an_open_file_outlives_a_save_to_its_path) {
    const char *path = scratch_path();
    gdnn_layer *old = dense_model(3);
    OK(gdnn_save(old, path, NULL));
    gdnn_file *file = keep_file(gdnn_file_open(ctx, path));
    OK(gdnn_save(dense_model(4), path, NULL));
    expect_equal(flat_parameters(KEEP(gdnn_load_model(file))), flat_parameters(old));
}

TEST(a_file_cut_after_it_was_opened_changes_nothing) {
    const char *path = scratch_path();
    OK(gdnn_save(dense_model(8), path, NULL));
    gdnn_file *file = keep_file(gdnn_file_open(ctx, path));
    ck_assert(!truncate(path, file->source.size - 1));
    gdnn_layer *model = dense_model(8);
    const gdnn_tensor *before = flat_parameters(model);
    FAILS(gdnn_load_weights(file, model, NULL), GDNN_IO_ERROR, "when it was opened");
    expect_equal(flat_parameters(model), before);
}

TEST(a_read_that_fails_says_that_the_load_is_partial) {
    const char *path = scratch_path();
    OK(gdnn_save(dense_model(8), path, NULL));
    gdnn_file *file = keep_file(gdnn_file_open(ctx, path));
    const int unreadable = open(path, O_WRONLY);
    ck_assert(dup2(unreadable, file->source.descriptor) >= 0 && !close(unreadable));
    FAILS(gdnn_load_weights(file, dense_model(8), NULL), GDNN_IO_ERROR, "only partly loaded: cannot be read");
}
