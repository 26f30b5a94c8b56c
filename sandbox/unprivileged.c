#include "sandbox/unprivileged.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

static int perform(const struct unprivileged_task *task, bool drops, struct buffer *answer,
                   struct error *err)
{
    if ((task->prepare && task->prepare(task->context, err) < 0) ||
        (drops && privilege_drop(task->account, err) < 0))
        return -1;
    return task->run(task->context, answer, err);
}

/* Leaves a struct error in `file`, zeroed if all went well, and then the answer. */
static bool serve(const struct unprivileged_task *task, int file)
{
    struct descriptors keep = {{file}, 1};
    for (size_t i = 0; i < task->keep.count; i++)
        if (task->keep.fds[i] >= 0)
            descriptors_add(&keep, task->keep.fds[i]);
    descriptors_keep_only(&keep);

    struct error err = {0};
    AUTO_BUFFER struct buffer answer = {0};
    if (perform(task, true, &answer, &err) == 0)
        err = (struct error){0};
    return file_write_fd(file, (struct bytes){(const char *)&err, sizeof err}) == 0 &&
           file_write_fd(file, buffer_view(&answer)) == 0;
}

int unprivileged_start(struct unprivileged_child *child, const struct unprivileged_task *task,
                       struct error *err)
{
    AUTO_CLOSE int file = memfd_create("answer", MFD_CLOEXEC);
    pid_t parent = getpid(), pid = file < 0 ? -1 : fork();
    if (pid < 0)
        return error_system(err, "cannot start a worker process");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(getppid() == parent && serve(task, file) ? 0 : 1);
    }
    *child = (struct unprivileged_child){pid, take_fd(&file)};
    return 0;
}

static int reap(struct unprivileged_child *child)
{
    int status = W_EXITCODE(1, 0);
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    child->pid = 0;
    return status;
}

int unprivileged_finish(struct unprivileged_child *child, size_t limit, struct buffer *answer,
                        struct error *err)
{
    AUTO_CLOSE int file = take_fd(&child->answer);
    int status = reap(child);
    if (WIFSIGNALED(status))
        return error_set(err, "a worker process ended: %s", strsignal(WTERMSIG(status)));
    struct error said;
    if (status != 0 || lseek(file, 0, SEEK_SET) < 0 ||
        read(file, &said, sizeof said) != sizeof said)
        return error_set(err, "a worker process ended without an answer");
    size_t before = answer->size;
    if (file_read_fd(file, limit, answer) < 0) {
        buffer_truncate(answer, before);
        return error_system(err, "cannot take a worker process's answer");
    }
    if (!said.kind)
        return 0;
    *err = said;
    err->text[sizeof err->text - 1] = '\0';
    return error_as(err, MIN(said.kind, ERROR_MACHINE));
}

void unprivileged_kill(struct unprivileged_child *child)
{
    if (!child->pid)
        return;
    kill(child->pid, SIGKILL);
    reap(child);
    close_fd(&child->answer);
}

int unprivileged_call(const struct unprivileged_task *task, size_t limit, struct buffer *answer,
                      struct error *err)
{
    struct unprivileged_child child;
    if (geteuid() != 0)
        return perform(task, false, answer, err);
    if (unprivileged_start(&child, task, err) < 0)
        return -1;
    return unprivileged_finish(&child, limit, answer, err);
}
