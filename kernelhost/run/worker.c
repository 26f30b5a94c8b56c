#include "kernelhost/run/worker.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/unprivileged.h"

struct worker {
    const struct job *job;
    int socket, stops;
};

static int work(void *context, struct buffer *content, struct error *err)
{
    const struct worker *worker = context;
    const struct job *job = worker->job;
    bool started;
    struct client *client = client_new(worker->socket);
    int result = runner_run(job->notebook, client, &job->settings, worker->stops, &started, err);
    client_free(&client);
    if (started && job->page_title)
        html_notebook(content, job->notebook, job->page_title, job->trust);
    else if (started)
        notebook_write(content, job->notebook);
    return result;
}

/* A terminal signals the worker too, but the worker keeps those blocked and so counts each once. */
static void relay_stops(pid_t worker, const sigset_t *signals, int stops)
{
    siginfo_t end = {0};
    while (waitid(P_PID, (id_t)worker, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && !end.si_pid) {
        int number = sigwaitinfo(signals, NULL);
        if (number == SIGINT || number == SIGTERM || number == SIGHUP)
            file_write_fd(stops, BYTES("!"));
    }
}

int worker_run(const struct job *job, int socket, struct buffer *content, struct error *err)
{
    static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ, SIGCHLD};
    AUTO_CLOSE int session = socket;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system(err, "cannot start the run");
    AUTO_CLOSE int stops_in = ends[0], stops_out = ends[1];

    /* A signal that the caller ignores, as nohup does, stays ignored. */
    sigset_t signals;
    sigemptyset(&signals);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        struct sigaction action;
        if (sigaction(SIGNALS[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, SIGNALS[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);

    struct worker worker = {job, session, stops_in};
    const struct unprivileged_task task = {work, &worker, job->account, {{session, stops_in}, 2}};
    struct unprivileged_child child;
    if (unprivileged_start(&child, &task, err) < 0)
        return -1;
    close_fd(&session);
    relay_stops(child.pid, &signals, stops_out);
    return unprivileged_finish(&child, SSIZE_MAX, content, err);
}
