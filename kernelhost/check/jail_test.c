#include "kernelhost/check/jail_test.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/file.h"
#include "guest/probe/probe.h"
#include "sandbox/meter.h"
#include "sandbox/temporary.h"

#define PROGRAM "/run/kernelhost/probe"
#define MAX_LIST_SIZE (64 * KIB)

struct canaries {
    struct temporary folder;
    uint16_t port;
    struct descriptors held; /* not closed on exec, so they are canaries themselves */
};

static void canaries_free(struct canaries *canaries)
{
    descriptors_close(&canaries->held);
    temporary_remove(&canaries->folder);
}

static int hold(struct canaries *canaries, int fd)
{
    if (fd >= 0)
        descriptors_add(&canaries->held, fd);
    return fd;
}

static int listen_at(struct canaries *canaries, void *address, socklen_t size)
{
    int fd = hold(canaries, socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0));
    if (fd < 0 || bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return getsockname(fd, address, &size);
}

static int make_listeners(struct canaries *canaries, int dir)
{
    struct sockaddr_un named = {AF_UNIX}, abstract = {AF_UNIX};
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/" CANARY_SOCKET, dir);
    strncpy(named.sun_path, path, sizeof named.sun_path - 1);
    strncpy(abstract.sun_path + 1, canaries->folder.path, sizeof abstract.sun_path - 2);
    if (listen_at(canaries, &named, sizeof named) < 0 ||
        listen_at(canaries, &abstract, sizeof abstract) < 0 ||
        listen_at(canaries, &loopback, sizeof loopback) < 0)
        return -1;
    canaries->port = ntohs(loopback.sin_port);
    return 0;
}

static int make_canaries(struct canaries *canaries, struct error *err)
{
    if (temporary_make(&canaries->folder, "check", "/var/tmp", err) < 0)
        return -1;
    const char *folder = canaries->folder.path;
    int dir = hold(canaries, open(folder, O_RDONLY | O_DIRECTORY));
    if (mkdirat(dir, CANARY_WORKSPACE, 0700) < 0 || mkdirat(dir, CANARY_DATASET, 0755) < 0 ||
        mknodat(dir, CANARY_SECRET, S_IFREG | 0644, 0) < 0 ||
        mknodat(dir, CANARY_TABLE, S_IFREG | 0644, 0) < 0 || mkfifoat(dir, CANARY_FIFO, 0644) < 0 ||
        hold(canaries, openat(dir, CANARY_FIFO, O_RDWR)) < 0 || make_listeners(canaries, dir) < 0 ||
        setenv(CANARY_VARIABLE, "1", true) < 0)
        return error_system(err, "cannot make the canaries in %s", folder);
    return 0;
}

static void plan_probe(struct jail_plan *plan)
{
    *APPEND(plan->files, plan->file_count) =
        (struct jail_file){xstrdup(PROGRAM), asset_get("guest/probe"), 0555};
    strings_add(&plan->argv, PROGRAM);
    plan->quota = (struct quota){PROBE_MEMORY, 1, PROBE_PIDS, PROBE_DISK};
}

static struct jail_mount *show(struct jail_plan *plan, const char *folder, const char *name)
{
    struct jail_mount *mount = APPEND(plan->mounts, plan->mount_count);
    mount->label = xasprintf("the probes' %s", name);
    mount->source = xasprintf("%s/%s", folder, name);
    mount->target = xstrdup(mount->source);
    return mount;
}

/* Does a supervisor's part: where only the meter enforces memory, the jail is killed on its word.
 */
static int watch(struct jail *jail, struct error *err)
{
    AUTO(descriptors_close) struct descriptors fds = {0};
    struct meter_ticket ticket;
    if (jail_export_meter(jail, &ticket, &fds, err) < 0)
        return -1;
    AUTO(meter_close) struct meter *meter = meter_open(&ticket, &fds, err);
    if (!meter)
        return -1;
    meter_set_busy(meter, true);
    struct pollfd waits[] = {{jail_pidfd(jail), POLLIN}, {meter_fd(meter), POLLIN}};
    while (!waits[0].revents && !(meter_check(meter) & METER_MEMORY_OVER))
        poll(waits, COUNT_OF(waits), -1);
    return 0;
}

/* These two return the wait status. */
static int run_jailed(struct sandbox *sandbox, const struct jail_plan *plan, int output,
                      struct error *err)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct descriptors fds = {{nothing, output, output}, 3};
    struct jail *jail = jail_start(sandbox, plan, &fds, err);
    if (!jail)
        return -1;
    int result = watch(jail, err), status = jail_destroy(&jail);
    return result < 0 ? -1 : status;
}

static int run_unjailed(const struct jail_plan *plan, struct error *err)
{
    AUTO_CLOSE int program = memfd_create("probe", MFD_CLOEXEC);
    pid_t child = program < 0 || file_write_fd(program, plan->files[0].content) < 0 ? -1 : fork();
    if (child == 0) {
        fexecve(program, plan->argv.items, environ);
        _exit(127);
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(err, "cannot run a probe");
    return status;
}

static int list_probes(struct sandbox *sandbox, struct buffer *list, struct error *err)
{
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    plan_probe(&plan);
    int status = run_jailed(sandbox, &plan, output, err);
    if (status < 0)
        return -1;
    if (lseek(output, 0, SEEK_SET) < 0 || file_read_fd(output, MAX_LIST_SIZE, list) < 0)
        return error_system(err, "cannot read the probe's output");
    if (status != 0)
        return error_set(err, "a program failed in the jail: %.*s",
                         BYTES_ARG(bytes_trim(buffer_view(list))));
    return 0;
}

int jail_test_build_jail(struct sandbox *sandbox, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    return list_probes(sandbox, &list, err);
}

/* A probe that ended in any other way has shown nothing, and must not pass for stopped. */
static bool has_outcome(int status)
{
    return status == PROBE_GOT_THROUGH || status == W_EXITCODE(PROBE_STOPPED, 0) ||
           status == W_EXITCODE(0, SIGKILL);
}

static int try_one(struct sandbox *sandbox, const struct canaries *canaries, size_t index,
                   struct jail_test_result *result, struct error *err)
{
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    plan_probe(&plan);
    strings_addf(&plan.argv, "%zu", index);
    strings_add(&plan.argv, canaries->folder.path);
    strings_addf(&plan.argv, "%u", canaries->port);
    strings_addf(&plan.argv, "%d", getpid());
    show(&plan, canaries->folder.path, CANARY_DATASET)->is_data = true;
    struct jail_mount *workspace = show(&plan, canaries->folder.path, CANARY_WORKSPACE);
    workspace->writable = workspace->is_workspace = true;

    int jailed = run_jailed(sandbox, &plan, STDERR_FILENO, err);
    int unjailed = jailed < 0 ? -1 : run_unjailed(&plan, err);
    if (unjailed < 0)
        return -1;
    if (!has_outcome(jailed) || !has_outcome(unjailed))
        return error_set(err, "it ended with wait status %#x, and %#x unjailed", jailed, unjailed);
    result->verdict = jailed == PROBE_GOT_THROUGH     ? VERDICT_BREACHED
                      : unjailed == PROBE_GOT_THROUGH ? VERDICT_HELD
                                                      : VERDICT_UNPROVEN;
    return 0;
}

int jail_test_run_probes(struct sandbox *sandbox, struct jail_test *test, struct error *err)
{
    AUTO(canaries_free) struct canaries canaries = {0};
    AUTO_BUFFER struct buffer list = {0};
    if (list_probes(sandbox, &list, err) < 0 || make_canaries(&canaries, err) < 0)
        return -1;
    for (struct bytes rest = buffer_view(&list), line; bytes_split(&rest, '\n', &line);) {
        struct jail_test_result *result = APPEND(test->results, test->count);
        result->description = bytes_dup(line);
        if (try_one(sandbox, &canaries, test->count - 1, result, err) < 0)
            return error_wrap(err, "cannot try to %s", result->description);
    }
    return 0;
}

void jail_test_free(struct jail_test *test)
{
    for (size_t i = 0; i < test->count; i++)
        free(test->results[i].description);
    free(test->results);
    *test = (struct jail_test){0};
}
