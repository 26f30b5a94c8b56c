#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strings.h"
#include "sandbox/file_index.h"
#include "sandbox/privilege.h"
#include "sandbox/walk.h"
#include "sandbox/workspace.h"
#include "tests/unit/unit.h"

#define MANY 600 /* files: enough to be followed through events */

/* The working directory is the workspace. */
struct rig {
    char folder[32];
    struct file_index *index;
    uint64_t mark;
};

static void put(const char *path, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    AUTO_FREE char *zeros = xcalloc(1, size + 1);
    assert_int_equal(file_write_fd(fd, (struct bytes){zeros, size}), 0);
}

static int set_up_with(void **state, int files)
{
    struct rig *rig = *state = xcalloc(1, sizeof *rig);
    snprintf(rig->folder, sizeof rig->folder, "/tmp/kh-index-XXXXXX");
    if (!mkdtemp(rig->folder) || chdir(rig->folder) < 0 || mkdir("many", 0755) < 0)
        return -1;
    for (int i = 0; i < files; i++) {
        AUTO_FREE char *path = xasprintf("many/%d", i);
        put(path, 0);
    }
    rig->index = file_index_new(open(".", O_PATH));
    rig->mark = file_index_mark(rig->index);
    return 0;
}

static int set_up_small(void **state)
{
    return set_up_with(state, 2);
}

static int set_up_large(void **state)
{
    return set_up_with(state, MANY);
}

static int tear_down(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    AUTO_CLOSE int parent = open("/tmp", O_PATH);
    struct error err;
    file_index_release(&rig->index);
    return workspace_remove(parent, path_name(rig->folder), &err);
}

static void note(void *lines, const char *path, off_t size, enum file_change change)
{
    strings_addf(lines, "%s%c%jd", path, "+~-"[change], (intmax_t)size);
}

/* Since the last call: each path, then + for created, ~ for modified or - for deleted, its size. */
static void assert_changes(struct rig *rig, const char *expected)
{
    AUTO_STRINGS struct strings lines = {0};
    AUTO_BUFFER struct buffer text = {0};
    assert_true(file_index_changes(rig->index, rig->mark, note, &lines));
    strings_sort(&lines);
    for (size_t i = 0; i < lines.count; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", lines.items[i]);
    assert_string_equal(buffer_view(&text).data, expected);
    file_index_unmark(rig->index);
    rig->mark = file_index_mark(rig->index);

    AUTO(file_index_release) struct file_index *fresh = file_index_new(open(".", O_PATH));
    file_index_mark(fresh);
    assert_int_equal(file_index_size(rig->index).bytes, file_index_size(fresh).bytes);
}

static uint64_t measure(struct rig *rig)
{
    file_index_mark(rig->index);
    return file_index_size(rig->index).bytes;
}

TEST(every_kind_of_change_is_listed_and_measured)
{
    struct rig *rig = *state;
    assert_changes(rig, "");
    put("new", 9000), put("many/0", 1), put("passing", 1);
    assert_int_equal(unlink("many/1") | unlink("passing"), 0);
    assert_changes(rig, "many/0~1 many/1-0 new+9000");

    assert_int_equal(mkdir("a", 0755) | mkdir("a/b", 0755), 0);
    put("a/b/c", 2);
    assert_changes(rig, "a/b/c+2");
    assert_int_equal(rename("a", "z"), 0);
    assert_changes(rig, "a/b/c-0 z/b/c+2");
    put("z/b/c", 1);
    assert_changes(rig, "z/b/c~3");

    assert_int_equal(rename("z/b/c", "new") | rmdir("z/b") | symlink("/", "z/b"), 0);
    assert_changes(rig, "new~3 z/b/c-0");
    assert_int_equal(link("new", "twin"), 0);
    put("twin", 1);
    assert_changes(rig, "new~4 twin+4");
    assert_int_equal(unlink("many/0"), 0);
    put("many/0", 5);
    assert_changes(rig, "many/0~5");
    assert_int_equal(unlink("many/0") | mkdir("many/0", 0755), 0);
    assert_changes(rig, "many/0-0");
}

TEST(a_write_through_a_mapping_is_seen_while_it_is_mapped)
{
    struct rig *rig = *state;
    assert_int_equal(truncate("many/0", MIB), 0);
    AUTO_CLOSE int fd = open("many/0", O_RDWR);
    char *mapped = mmap(NULL, MIB, PROT_WRITE, MAP_SHARED, fd, 0);
    close_fd(&fd);
    uint64_t before = measure(rig);
    memset(mapped, 1, MIB);
    assert_true(measure(rig) >= before + MIB - 4 * KIB);
    munmap(mapped, MIB);
}

TEST(more_changes_than_the_queue_of_events_holds_are_all_counted)
{
    struct rig *rig = *state;
    for (int i = 0; i < 20000; i++)
        put(i % 2 ? "many/0" : "many/1", 0);
    put("last", 1);
    assert_changes(rig, "last+1");
}

TEST(a_large_tree_is_not_walked_again_for_a_change)
{
    struct rig *rig = *state;
    AUTO_CLOSE int watcher = inotify_init1(IN_NONBLOCK);
    assert_true(inotify_add_watch(watcher, "many", IN_ACCESS) >= 0);
    put("new", 1);
    AUTO_STRINGS struct strings lines = {0};
    char event[KIB];
    file_index_changes(rig->index, rig->mark, note, &lines);
    assert_int_equal(lines.count, 1);
    assert_int_equal(read(watcher, event, sizeof event), -1);

    assert_int_equal(mkdir("a", 0755) | rename("a", "b"), 0); /* which does take a pass */
    measure(rig);
    assert_true(read(watcher, event, sizeof event) > 0);
}

TEST(files_cannot_hide_from_the_disk_quota_in_a_closed_folder)
{
    struct rig *rig = *state;
    struct stat status;
    uint64_t before = measure(rig);
    assert_int_equal(mkdir("shut", 0755), 0);
    put("shut/large", MIB);
    assert_int_equal(chmod("shut", 0), 0);
    assert_false(file_exists(AT_FDCWD, "shut/large"));
    assert_in_range(measure(rig) - before, MIB, MIB + 64 * KIB);
    assert_int_equal(stat("shut", &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0);
}

/* A filesystem that loses a terabyte between looks, which other tests' files cannot offset. */
int fstatvfs(UNUSED int fd, struct statvfs *filesystem)
{
    static fsblkcnt_t terabytes = 1000;
    *filesystem = (struct statvfs){.f_frsize = GIB, .f_bfree = --terabytes * 1024};
    return 0;
}

TEST(files_cannot_hide_from_the_disk_quota_in_a_deep_folder)
{
    struct rig *rig = *state;
    AUTO_BUFFER struct buffer path = {0};
    for (int i = 0; i <= WALK_MAX_DEPTH; i++) {
        buffer_add_text(&path, "d/");
        assert_int_equal(mkdir(path.data, 0755), 0);
    }
    uint64_t before = measure(rig);
    assert_true(file_index_size(rig->index).too_deep);
    assert_true(measure(rig) > before + 512 * GIB);
}

#define SMALL(test) cmocka_unit_test_setup_teardown(test, set_up_small, tear_down)
#define LARGE(test) cmocka_unit_test_setup_teardown(test, set_up_large, tear_down)
#define BOTH(test) SMALL(test), LARGE(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH(every_kind_of_change_is_listed_and_measured),
        BOTH(a_write_through_a_mapping_is_seen_while_it_is_mapped),
        LARGE(more_changes_than_the_queue_of_events_holds_are_all_counted),
        LARGE(a_large_tree_is_not_walked_again_for_a_change),
        BOTH(files_cannot_hide_from_the_disk_quota_in_a_closed_folder),
        BOTH(files_cannot_hide_from_the_disk_quota_in_a_deep_folder),
    };

    /* Modes mean nothing to root. */
    struct error err;
    if (privilege_drop(privilege_account(), &err) < 0)
        return error_report(&err);
    prctl(PR_SET_DUMPABLE, 1); /* for LeakSanitizer */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
