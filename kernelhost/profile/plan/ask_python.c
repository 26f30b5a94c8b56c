#include "kernelhost/profile/plan/ask_python.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define PROBE_SECONDS 30
#define MAX_COMPLAINT (16 * KIB)

static int complain(int output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer last = {0};
    file_read_fd(output, MAX_COMPLAINT, &text);
    for (struct bytes rest = bytes_trim(buffer_view(&text)), line; bytes_split(&rest, '\n', &line);)
        if (!rest.size)
            text_escape_controls(&last, utf8_head(line, 200));
    return error_usage(err, "%s", last.size ? last.data : "it failed without saying why");
}

static int run_in_jail(struct sandbox *sandbox, const struct resolved_profile *resolved,
                       struct error *err)
{
    /* Of the profile, only the limits bear on the question. */
    struct profile bare = {0};
    struct resolved_profile alone = *resolved;
    alone.profile = &bare;
    struct session_mounts mounts = {.quota = resolved->profile->quota};
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (plan_jail(&alone, &mounts, &plan, err) < 0)
        return -1;
    strings_free(&plan.argv);
    strings_add(&plan.argv, resolved->installation.program);
    strings_add(&plan.argv, "-c");
    strings_add(&plan.argv, "import ipykernel");

    int ends[2];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system(err, "cannot make a pipe");
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int input = ends[1];
    struct descriptors fds = {{nothing, input, input}, 3};
    struct jail *jail = jail_start(sandbox, &plan, &fds, err);
    if (!jail)
        return -1;
    struct pollfd ended = {.fd = jail_pidfd(jail), .events = POLLIN};
    TEMP_FAILURE_RETRY(poll(&ended, 1, PROBE_SECONDS * 1000));
    return jail_destroy(&jail) == 0 ? 0 : complain(output, err);
}

/* In a child, because opening a sandbox moves an ordinary user's process into new namespaces. */
static _Noreturn void probe(const struct resolved_profile *resolved, int report)
{
    struct error err = {0};
    struct sandbox *sandbox = sandbox_open(resolved->profile->cgroup, &err);
    if (sandbox && run_in_jail(sandbox, resolved, &err) == 0)
        err.kind = 0;
    sandbox_close(&sandbox);
    _exit(file_write_fd(report, (struct bytes){(const char *)&err, sizeof err}) < 0);
}

int probe_ipykernel(const struct resolved_profile *resolved, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "cannot make a pipe");
    AUTO_CLOSE int report = ends[0];
    pid_t child = fork();
    if (child == 0)
        probe(resolved, ends[1]);
    close_fd(&ends[1]);
    if (child < 0)
        return error_system(err, "cannot start a process");
    ssize_t size = TEMP_FAILURE_RETRY(read(report, err, sizeof *err));
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (size != sizeof *err)
        return error_set(err, "the probe ended without an answer");
    return err->kind ? -1 : 0;
}
