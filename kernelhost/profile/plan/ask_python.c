#include "kernelhost/profile/plan/ask_python.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define ANSWER_SECONDS 30
#define MAX_ANSWER MIB
#define MAX_COMPLAINT (16 * KIB)

static int complain(int errors, struct error *err)
{
    char tail[MAX_COMPLAINT];
    off_t start = MAX(lseek(errors, 0, SEEK_END) - (off_t)sizeof tail, 0);
    ssize_t size = pread(errors, tail, sizeof tail, start);
    AUTO_BUFFER struct buffer last = {0};
    for (struct bytes rest = bytes_trim((struct bytes){tail, (size_t)MAX(size, 0)}), line;
         bytes_split(&rest, '\n', &line);)
        if (!rest.size)
            text_escape_controls(&last, utf8_head(line, 200));
    return error_usage(err, "%s", last.size ? last.data : "it failed without saying why");
}

static int run_in_jail(struct sandbox *sandbox, const struct resolved_profile *resolved,
                       const char *const *arguments, const struct descriptors *streams,
                       struct error *err)
{
    struct profile bare = {0};
    struct resolved_profile alone = *resolved;
    alone.profile = &bare;
    struct session_mounts mounts = {.quota = resolved->profile->quota};
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (plan_jail(&alone, &mounts, &plan, err) < 0)
        return -1;
    strings_free(&plan.argv);
    strings_add(&plan.argv, resolved->installation.program);
    for (; *arguments; arguments++)
        strings_add(&plan.argv, *arguments);

    struct jail *jail = jail_start(sandbox, &plan, streams, err);
    if (!jail)
        return -1;
    struct pollfd ended = {.fd = jail_pidfd(jail), .events = POLLIN};
    bool in_time = TEMP_FAILURE_RETRY(poll(&ended, 1, ANSWER_SECONDS * 1000)) > 0;
    int status = jail_destroy(&jail);
    if (!in_time)
        return error_usage(err, "it did not finish in %d s", ANSWER_SECONDS);
    return status == 0 ? 0 : complain(streams->fds[STDERR_FILENO], err);
}

/* In a child, because opening a sandbox moves an ordinary user's process into new namespaces. */
static int run_in_child(const struct resolved_profile *resolved, const char *const *arguments,
                        const struct descriptors *streams, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "cannot make a pipe");
    AUTO_CLOSE int report = ends[0];
    pid_t child = fork();
    if (child == 0) {
        struct sandbox *sandbox = sandbox_open(resolved->profile->cgroup, err);
        if (sandbox && run_in_jail(sandbox, resolved, arguments, streams, err) == 0)
            *err = (struct error){0};
        sandbox_close(&sandbox);
        _exit(file_write_fd(ends[1], (struct bytes){(const char *)err, sizeof *err}) < 0);
    }
    close_fd(&ends[1]);
    if (child < 0)
        return error_system(err, "cannot start a process");
    ssize_t size = TEMP_FAILURE_RETRY(read(report, err, sizeof *err));
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (size != sizeof *err)
        return error_set(err, "the jail's maker ended without an answer");
    return err->kind ? -1 : 0;
}

int ask_python(const struct resolved_profile *resolved, const char *const *arguments,
               struct bytes input, struct buffer *answer, struct error *err)
{
    AUTO_CLOSE int in = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    if (in < 0 || out < 0 || errors < 0 || file_write_fd(in, input) < 0 ||
        lseek(in, 0, SEEK_SET) < 0)
        return error_system(err, "cannot make the streams for Python");
    if (run_in_child(resolved, arguments, &(struct descriptors){{in, out, errors}, 3}, err) < 0)
        return -1;
    if (answer && (lseek(out, 0, SEEK_SET) < 0 || file_read_fd(out, MAX_ANSWER, answer) < 0))
        return error_system(err, "cannot read what Python printed");
    return 0;
}
