/*
 * Jails and their meters, with a shell as PID 1. It needs nothing else, so `make test-cgroup2` runs
 * it in a virtual machine too.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/internal.h"
#include "sandbox/meter.h"
#include "sandbox/proc_files.h"
#include "sandbox/template_process.h"
#include "sandbox/workspace.h"
#include "tests/unit/unit.h"

#define TIMEOUT 60.0

struct rig {
    struct sandbox *sandbox;
    char *workspace;
    struct jail *jail;
    struct meter *meter;
    int shell;
    char said[256]; /* by the last command */
};

static void start(struct rig *rig, struct quota quota)
{
    struct jail_mount workspace = {"the workspace", rig->workspace, "/work", true,
                                   .is_workspace = true};
    struct jail_plan plan = {&workspace, 1, .directory = "/work", .quota = quota};
    struct descriptors sources = {0};
    struct meter_ticket ticket;
    struct error err;
    int pair[2];
    plan.argv.items = (char *[]){"/bin/sh", NULL};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    AUTO_CLOSE int inner = pair[1];
    rig->shell = pair[0];
    rig->jail =
        jail_start(rig->sandbox, &plan, &(struct descriptors){{inner, inner, inner}, 3}, &err);
    if (!rig->jail || jail_export_meter(rig->jail, &ticket, &sources, &err) < 0 ||
        !(rig->meter = meter_open(&ticket, &sources, &err)))
        fail_msg("%s", err.text);
}

/* Runs a command as a supervisor runs a cell, and returns the meter's events. */
static unsigned run(struct rig *rig, const char *command)
{
    AUTO_BUFFER struct buffer output = {0};
    struct pollfd waits[] = {{rig->shell, POLLIN}, {meter_fd(rig->meter), POLLIN}};
    unsigned events = 0;
    meter_check(rig->meter);
    meter_set_busy(rig->meter, true);
    dprintf(rig->shell, "%s\necho '$'\n", command);
    for (double deadline = clock_now() + TIMEOUT; !ends_with(buffer_view(&output).data, "$\n");) {
        assert_true(poll(waits, 2, 1000) >= 0 && clock_now() < deadline);
        events |= meter_check(rig->meter);
        if (!waits[0].revents)
            continue;
        ssize_t size = read(rig->shell, buffer_reserve(&output, KIB), KIB);
        assert_true(size > 0);
        buffer_commit(&output, (size_t)size);
    }
    events |= meter_check(rig->meter);
    meter_set_busy(rig->meter, false);
    snprintf(rig->said, sizeof rig->said, "%.*s", (int)output.size - 2, output.data);
    return events & ~(unsigned)METER_COUNT_DELETED; /* which any writer on that disk can cause */
}

/* While idle, and only when the meter asks. */
static void await_event(struct rig *rig, unsigned event)
{
    struct pollfd wait = {meter_fd(rig->meter), POLLIN};
    double deadline = clock_now() + TIMEOUT;
    do
        assert_true(poll(&wait, 1, 1000 * TIMEOUT) == 1 && clock_now() < deadline);
    while (!(meter_check(rig->meter) & event));
}

static struct usage usage_of(struct rig *rig)
{
    struct usage usage;
    meter_read(rig->meter, &usage);
    return usage;
}

static void need_cgroup(const struct rig *rig, unsigned kind)
{
    if (sandbox_describe(rig->sandbox).cgroups & kind)
        return;
    print_message("this user has no cgroup for it\n");
    skip();
}

static size_t count_cgroups(const struct rig *rig, pid_t maker)
{
    AUTO_FREE char *prefix = xasprintf("kernelhost-jail-%d-", maker);
    AUTO_STRINGS struct strings names = {0};
    struct error err;
    size_t count = 0;
    file_list(AT_FDCWD, rig->sandbox->hierarchy.parents[CONTROLLER_MEMORY], &names, &err);
    for (size_t i = 0; i < names.count; i++)
        count += starts_with(names.items[i], prefix);
    return count;
}

#define RIG_TEST(sentence)                                                                         \
    static void sentence##_on(struct rig *rig);                                                    \
    TEST(sentence)                                                                                 \
    {                                                                                              \
        sentence##_on(*state);                                                                     \
    }                                                                                              \
    static void sentence##_on(struct rig *rig)

RIG_TEST(nearing_the_memory_limit_warns_once_and_not_again_for_small_cells)
{
    start(rig, (struct quota){.memory = 48 * MIB});
    assert_int_equal(run(rig, "head -c 16777216 /dev/zero > /tmp/a"), 0);
    assert_int_equal(run(rig, "head -c 20971520 /dev/zero > /tmp/b"), METER_MEMORY_NEAR);
    assert_in_range(usage_of(rig).memory, 36 * MIB, 40 * MIB);
    assert_int_equal(run(rig, "ls /tmp"), 0);
    assert_int_equal(run(rig, "rm /tmp/b"), 0);
    assert_int_equal(run(rig, "head -c 20971520 /dev/zero > /tmp/b"), METER_MEMORY_NEAR);
}

RIG_TEST(page_cache_is_not_counted_as_memory)
{
    const char *fill = "for name in a b c; do dd if=/dev/zero of=$name bs=1M count=4 conv=fsync "
                       "2> /dev/null; done; stat -c %s a b c";
    start(rig, (struct quota){.memory = 16 * MIB});
    assert_int_equal(run(rig, fill), 0);
    assert_string_equal(rig->said, "4194304\n4194304\n4194304\n");
    assert_in_range(usage_of(rig).memory, 0, 4 * MIB);
}

RIG_TEST(linux_kills_what_passes_the_memory_limit)
{
    need_cgroup(rig, QUOTA_MEMORY);
    start(rig, (struct quota){.memory = 24 * MIB});
    assert_int_equal(run(rig, "dd if=/dev/zero of=/dev/null bs=8M count=1"), 0);
    assert_true(run(rig, "dd if=/dev/zero of=/dev/null bs=48M count=1") & METER_MEMORY_KILLED);
    assert_in_range(usage_of(rig).peak_memory, 16 * MIB, 24 * MIB);
}

RIG_TEST(a_fork_past_the_process_limit_fails)
{
    const char *eight = "(for i in 1 2 3 4 5 6 7 8; do sleep 60 & done; echo all)";
    start(rig, (struct quota){.pids = 12});
    assert_int_equal(run(rig, eight), 0);
    assert_string_equal(rig->said, "all\n");
    unsigned events = run(rig, eight);
    assert_contains(rig->said, "fork");
    assert_in_range(usage_of(rig).pids, 9, 12);
    if (sandbox_describe(rig->sandbox).cgroups & QUOTA_PIDS)
        assert_int_equal(events, METER_PIDS_REFUSED);
}

/* Load can only lower the share, so this cannot fail by bad luck. */
RIG_TEST(a_busy_loop_gets_no_more_than_its_share_of_a_processor)
{
    need_cgroup(rig, QUOTA_CPUS);
    double began = clock_now();
    start(rig, (struct quota){.cpus = 0.1});
    run(rig, "(while :; do :; done) &");
    while (usage_of(rig).cpu_seconds < 0.1 && clock_now() < began + TIMEOUT)
        usleep(10000);
    assert_true(usage_of(rig).cpu_seconds >= 0.1);
    assert_true(clock_now() - began > 0.5);
}

RIG_TEST(scratch_space_is_capped_in_bytes_and_in_files)
{
    start(rig, (struct quota){.disk = 2 * MIB});
    assert_int_equal(run(rig, "head -c 1500000 /dev/zero > /tmp/a"), 0);
    assert_int_equal(run(rig, "cat /tmp/a > /dev/shm/b"), METER_DISK_FULL);
    assert_contains(rig->said, "No space left");
    assert_int_equal(run(rig, "rm /tmp/a /dev/shm/b"), 0);
    assert_int_equal(run(rig, "i=0; while [ $i -lt 2000 ] && true > /tmp/$i; do i=$((i+1)); done"),
                     METER_DISK_FULL);
    assert_contains(rig->said, "No space left");
}

RIG_TEST(a_workspace_that_grows_while_the_jail_is_idle_is_noticed)
{
    start(rig, (struct quota){.disk = 2 * MIB});
    assert_int_equal(run(rig, "head -c 1500000 /dev/zero > a"), 0);
    dprintf(rig->shell, "cp a b; for i in $(seq 30); do ls > /dev/null; done\n");
    await_event(rig, METER_DISK_OVER);
    assert_in_range(usage_of(rig).disk, 2 * MIB, 3 * MIB);
}

RIG_TEST(an_idle_jail_whose_quotas_linux_enforces_is_not_polled)
{
    need_cgroup(rig, QUOTA_MEMORY);
    start(rig, (struct quota){64 * MIB, 1, 16});
    struct pollfd wait = {meter_fd(rig->meter), POLLIN};
    run(rig, "true");
    poll(&wait, 1, 200);
    meter_check(rig->meter);
    assert_int_equal(poll(&wait, 1, 300), 0);
}

RIG_TEST(a_frozen_jail_answers_only_once_it_is_thawed)
{
    struct error err;
    start(rig, (struct quota){0});
    struct pollfd wait = {rig->shell, POLLIN};
    assert_int_equal(jail_freeze(rig->jail, true, &err), 0);
    struct setting events;
    if (setting_read(cgroup_unified(rig->jail->cgroup), "cgroup.events", &events))
        assert_contains(events.text, "frozen 1");
    dprintf(rig->shell, "echo awake\n");
    assert_int_equal(poll(&wait, 1, 200), 0);
    assert_int_equal(jail_freeze(rig->jail, false, &err), 0);
    run(rig, "true");
    assert_string_equal(rig->said, "awake\n");
    assert_int_equal(jail_freeze(rig->jail, true, &err), 0);
}

RIG_TEST(a_process_that_enters_from_outside_is_confined_and_counted)
{
    AUTO(descriptors_close) struct descriptors entry = {0};
    struct error err;
    int status;
    start(rig, (struct quota){.pids = 4});
    assert_int_equal(warm_export_entry(rig->jail, &entry, &err), 0);
    pid_t fork_of_template = fork();
    if (fork_of_template == 0) {
        if (privilege_drop(identity_of_templates(rig->sandbox->ids), &err) == 0 &&
            confine_enter(&entry, &err) == 0)
            execl("/bin/sh", "sh", "-c",
                  "exec > seen 2>&1; grep ^Seccomp: /proc/self/status; id -u; uname -n; "
                  "for i in 1 2 3 4 5; do sleep 60 & done",
                  NULL);
        _exit(100 + error_report(&err));
    }
    assert_int_equal(waitpid(fork_of_template, &status, 0), fork_of_template);
    assert_in_range(WEXITSTATUS(status), 1, 99);
    run(rig, "cat seen");
    assert_contains(rig->said, "Seccomp:\t2\n1000\nkernelhost\n");
    assert_contains(rig->said, "fork");
}

/* The maker is killed after a different delay each time, to catch it at every stage. */
RIG_TEST(nothing_outlives_a_maker_that_is_killed_and_a_sweep_clears_up)
{
    for (useconds_t delay = 0; delay <= 20000; delay = delay * 3 / 2 + 200) {
        int lifeline[2];
        char end;
        assert_int_equal(pipe2(lifeline, O_CLOEXEC), 0);
        pid_t maker = fork();
        if (maker == 0) {
            struct jail_plan plan = {
                .argv.items = (char *[]){"/bin/sh", "-c", "sleep 900 & sleep 900", NULL}};
            struct descriptors fds = {{lifeline[1], lifeline[1], lifeline[1]}, 3};
            struct error err;
            if (jail_start(rig->sandbox, &plan, &fds, &err))
                pause();
            _exit(error_report(&err));
        }
        close(lifeline[1]);
        usleep(delay);
        int status;
        assert_int_equal(kill(maker, SIGKILL) | (waitpid(maker, &status, 0) != maker), 0);
        assert_int_equal(status, SIGKILL);

        /* The pipe ends when the last process that holds it does. */
        assert_int_equal(poll(&(struct pollfd){lifeline[0], POLLIN}, 1, 1000 * TIMEOUT), 1);
        assert_int_equal(read(lifeline[0], &end, 1), 0);
        close(lifeline[0]);
        for (double deadline = clock_now() + TIMEOUT;
             sandbox_describe(rig->sandbox).cgroups && count_cgroups(rig, maker); usleep(1000)) {
            assert_true(clock_now() < deadline);
            sandbox_sweep(rig->sandbox);
        }
    }
}

RIG_TEST(a_sweep_spares_a_cgroup_whose_maker_lives)
{
    need_cgroup(rig, QUOTA_MEMORY);
    struct error err;
    struct cgroup *empty = cgroup_new(&rig->sandbox->hierarchy, &(struct quota){0}, &err);
    sandbox_sweep(rig->sandbox);
    assert_int_equal(count_cgroups(rig, getpid()), 1);
    cgroup_free(&empty);
    assert_int_equal(count_cgroups(rig, getpid()), 0);
}

RIG_TEST(a_link_on_the_way_to_a_writable_folder_or_to_a_mount_in_it_is_refused)
{
    AUTO_FREE char *link = xasprintf("%s/link", rig->workspace);
    struct jail_mount mounts[][2] = {
        {{"a", rig->workspace, "/work", true}, {"b", "/usr", "/work/link"}},
        {{"a", rig->workspace, "/work", true}, {"b", link, "/data/b"}},
        {{"a", "/usr", "/data/a"}, {"b", link, "/work", true}},
    };
    assert_int_equal(symlink(".", link), 0);
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        struct jail_plan plan = {mounts[i], 2, .argv.items = (char *[]){"/bin/true", NULL}};
        struct error err;
        assert_null(jail_start(rig->sandbox, &plan, &(struct descriptors){{0, 1, 2}, 3}, &err));
        assert_contains(err.text, "cannot mount b: ");
        assert_contains(err.text, "symbolic link");
    }
}

RIG_TEST(no_mount_point_is_created_in_a_folder_of_the_hosts)
{
    AUTO_FREE char *point = xasprintf("%s/new", rig->workspace);
    struct jail_mount mounts[] = {{"a", rig->workspace, "/work", true}, {"b", "/usr", "/work/new"}};
    struct jail_plan plan = {mounts, 2, .argv.items = (char *[]){"/bin/true", NULL}};
    struct descriptors fds = {{0, 1, 2}, 3};
    struct error err;
    assert_null(jail_start(rig->sandbox, &plan, &fds, &err));
    assert_int_equal(mkdir(point, 0755), 0);
    assert_non_null(rig->jail = jail_start(rig->sandbox, &plan, &fds, &err));
}

static int set_up(void **state)
{
    struct rig *rig = *state;
    rig->shell = -1;
    rig->workspace = xstrdup("/var/tmp/kh-jail-XXXXXX");
    return mkdtemp(rig->workspace) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE char *workspace = TAKE(rig->workspace);
    AUTO_CLOSE int parent = open("/var/tmp", O_PATH);
    struct error err;
    meter_close(&rig->meter);
    jail_destroy(&rig->jail);
    close_fd(&rig->shell);
    return workspace_remove(parent, path_name(workspace), &err);
}

#define CASE(test) cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, &rig)

static int run_all(const char *who)
{
    struct error err;
    struct rig rig = {sandbox_open(NULL, &err)};
    const struct CMUnitTest tests[] = {
        CASE(nearing_the_memory_limit_warns_once_and_not_again_for_small_cells),
        CASE(page_cache_is_not_counted_as_memory),
        CASE(linux_kills_what_passes_the_memory_limit),
        CASE(a_fork_past_the_process_limit_fails),
        CASE(a_busy_loop_gets_no_more_than_its_share_of_a_processor),
        CASE(scratch_space_is_capped_in_bytes_and_in_files),
        CASE(a_workspace_that_grows_while_the_jail_is_idle_is_noticed),
        CASE(an_idle_jail_whose_quotas_linux_enforces_is_not_polled),
        CASE(a_frozen_jail_answers_only_once_it_is_thawed),
        CASE(a_process_that_enters_from_outside_is_confined_and_counted),
        CASE(nothing_outlives_a_maker_that_is_killed_and_a_sweep_clears_up),
        CASE(a_sweep_spares_a_cgroup_whose_maker_lives),
        CASE(a_link_on_the_way_to_a_writable_folder_or_to_a_mount_in_it_is_refused),
        CASE(no_mount_point_is_created_in_a_folder_of_the_hosts),
    };
    if (!rig.sandbox)
        return error_report(&err);
    int failures = cmocka_run_group_tests_name(who, tests, NULL, NULL);
    sandbox_close(&rig.sandbox);
    return failures;
}

int main(void)
{
    struct error err;
    int failures = run_all("as the caller");
    if (failures || geteuid() != 0)
        return failures;
    if (privilege_drop(privilege_account(), &err) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        return error_report(&err);
    return run_all("as an ordinary user");
}
