#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/privilege.h"
#include "sandbox/walk.h"
#include "sandbox/workspace.h"
#include "tests/unit/unit.h"

/* A workspace, and beside it a canary that nothing may touch. Both are in the working directory. */
static int set_up(void **state)
{
    char *folder = xstrdup("/tmp/kh-workspace-XXXXXX");
    struct error err;
    *state = folder;
    if (!mkdtemp(folder) || chdir(folder) < 0 || mkdir("in", 0755) < 0 || mkdir("out", 0755) < 0)
        return -1;
    return file_replace(AT_FDCWD, "out/canary", BYTES("canary"), 0644, &err);
}

static int tear_down(void **state)
{
    AUTO_FREE char *folder = *state;
    AUTO_BUFFER struct buffer canary = {0};
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int parent = open("/tmp", O_PATH);
    struct error err;
    assert_int_equal(file_read(AT_FDCWD, "out/canary", KIB, &canary, &err), 0);
    assert_string_equal(canary.data, "canary");
    assert_int_equal(file_list(AT_FDCWD, "out", &names, &err), 0);
    assert_int_equal(names.count, 1);
    return workspace_remove(parent, path_name(folder), &err);
}

/* Returns 0, or the errno that it was refused with. */
static int try_open(const char *path, int flags)
{
    AUTO_CLOSE int root = open("in", O_PATH);
    struct error err;
    AUTO_CLOSE int fd = workspace_open(root, path, flags, &err);
    return fd < 0 ? err.number : 0;
}

static int try_remove(const char *path)
{
    AUTO_CLOSE int root = open("in", O_PATH);
    struct error err;
    return workspace_remove(root, path, &err) < 0 ? err.number : 0;
}

static void dig(const char *top, int depth)
{
    AUTO_CLOSE int folder = open(top, O_PATH);
    for (int i = 0; i < depth; i++) {
        AUTO_CLOSE int parent = folder;
        assert_int_equal(mkdirat(parent, "d", 0755), 0);
        folder = openat(parent, "d", O_PATH);
    }
}

TEST(a_new_file_gets_its_missing_folders)
{
    assert_int_equal(try_open("a/b/c.txt", O_WRONLY | O_CREAT), 0);
    assert_true(file_exists(AT_FDCWD, "in/a/b/c.txt"));
    assert_int_equal(try_open("a/b", O_RDONLY), EISDIR);
    assert_int_equal(try_open("a/b", O_RDONLY | O_DIRECTORY), 0);
    assert_int_equal(try_open("a/missing", O_RDONLY), ENOENT);
}

TEST(no_link_is_followed_as_a_leaf_or_as_a_parent)
{
    assert_int_equal(symlink("../out/canary", "in/leaf") | symlink("../out", "in/parent"), 0);
    assert_true(file_exists(AT_FDCWD, "in/leaf") && file_exists(AT_FDCWD, "in/parent/canary"));
    assert_int_equal(try_open("leaf", O_RDONLY), ELOOP);
    assert_int_equal(try_open("leaf", O_WRONLY | O_CREAT | O_TRUNC), ELOOP);
    assert_int_equal(try_open("parent/canary", O_RDONLY), ELOOP);
    assert_int_equal(try_open("parent/new/file", O_WRONLY | O_CREAT), ELOOP);
    assert_int_equal(try_remove("parent/canary"), ELOOP);
    assert_int_equal(try_remove("parent") | try_remove("leaf"), 0);
}

TEST(no_path_leads_out)
{
    AUTO_FREE char *absolute = realpath("out/canary", NULL);
    assert_int_equal(try_open(absolute, O_RDONLY), EXDEV);
    assert_int_equal(try_open("../out/canary", O_RDONLY), EXDEV);
    assert_int_equal(try_open("new/../../out/file", O_WRONLY | O_CREAT), EXDEV);
    assert_int_equal(try_remove("../out"), EXDEV);
    assert_int_equal(try_remove(absolute), EXDEV);
    assert_int_equal(try_remove(".."), EINVAL);
}

TEST(a_folder_that_keeps_turning_into_a_link_never_leads_out)
{
    assert_int_equal(mkdir("in/a", 0755) | symlink("../out", "in/b"), 0);
    pid_t swapper = fork();
    for (int i = 0; swapper == 0 && i < 1000000; i++)
        renameat2(AT_FDCWD, "in/a", AT_FDCWD, "in/b", RENAME_EXCHANGE);
    if (swapper == 0)
        _exit(0);
    for (int refusals = 0; refusals < 200 && waitpid(swapper, NULL, WNOHANG) == 0;) {
        refusals += try_open("a/canary", O_WRONLY | O_CREAT | O_TRUNC) == ELOOP;
        try_remove("a/canary");
    }
    assert_int_equal(kill(swapper, SIGKILL), 0);
    waitpid(swapper, NULL, 0);
}

TEST(a_fifo_is_refused_without_waiting_for_its_other_end)
{
    assert_int_equal(mkfifo("in/fifo", 0644), 0);
    assert_int_equal(try_open("fifo", O_RDONLY), ENXIO);
    assert_int_equal(try_open("fifo", O_WRONLY), ENXIO);
}

TEST(a_tree_is_removed_however_deep_and_whatever_its_modes)
{
    assert_int_equal(mkdir("in/tree", 0755) | mkdir("in/tree/shut", 0755), 0);
    dig("in/tree", 5000);
    assert_int_equal(symlink("../../../out", "in/tree/shut/link"), 0);
    assert_int_equal(chmod("in/tree/shut", 0) | chmod("in/tree/d", 0500) | chmod("in/tree", 0), 0);
    assert_false(file_exists(AT_FDCWD, "in/tree/d"));
    assert_int_equal(try_remove("tree"), 0);
    assert_false(file_exists(AT_FDCWD, "in/tree"));
}

static bool note_path(void *paths, const char *path, UNUSED const struct stat *status)
{
    strings_add(paths, path);
    return true;
}

TEST(a_walk_lists_links_without_following_them)
{
    AUTO_STRINGS struct strings paths = {0};
    AUTO_CLOSE int root = open("in", O_PATH);
    struct error err;
    assert_int_equal(try_open("a/b/c", O_WRONLY | O_CREAT) | symlink("../out", "in/link"), 0);
    assert_int_equal(workspace_walk(root, note_path, &paths, &err), 0);
    strings_sort(&paths);
    AUTO_FREE char *all = strings_join(&paths, " ");
    assert_string_equal(all, "a a/b a/b/c link");
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_new_file_gets_its_missing_folders),
        CASE(no_link_is_followed_as_a_leaf_or_as_a_parent),
        CASE(no_path_leads_out),
        CASE(a_folder_that_keeps_turning_into_a_link_never_leads_out),
        CASE(a_fifo_is_refused_without_waiting_for_its_other_end),
        CASE(a_tree_is_removed_however_deep_and_whatever_its_modes),
        CASE(a_walk_lists_links_without_following_them),
    };

    /* Modes mean nothing to root. */
    struct error err;
    if (privilege_drop(privilege_account(), &err) < 0)
        return error_report(&err);
    prctl(PR_SET_DUMPABLE, 1); /* for LeakSanitizer */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
