#include "kernelhost/run/worker.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "notebooks/html/chart.h"
#include "sandbox/unprivileged.h"

#define PLOTLY_SCRIPT "plotly/package_data/plotly.min.js"
#define MAX_WARNINGS 20

struct worker {
    const struct run_job *job;
    int session, stops, files;
    size_t warnings;
};

static bool read_image(void *context, const char *path, struct buffer *content)
{
    struct worker *worker = context;
    struct error err;
    if (jail_files_read(worker->files, path, IMAGE_MAX_SIZE, content, &err) == 0)
        return true;
    if (worker->warnings++ < MAX_WARNINGS)
        log_warning(NULL, "the page lacks the image %s: %s", path, err.text);
    return false;
}

/* The copy that made the charts suits them best, and needs no network. */
static void find_plotly(const struct worker *worker, struct buffer *script)
{
    const struct strings *libraries = worker->job->libraries;
    struct error absent;
    for (size_t i = 0; i < libraries->count; i++) {
        AUTO_FREE char *path = xasprintf("%s/" PLOTLY_SCRIPT, libraries->items[i]);
        if (jail_files_read(worker->files, path, IMAGE_MAX_SIZE, script, &absent) == 0)
            return;
        buffer_truncate(script, 0);
    }
}

static void write_page(struct buffer *out, struct worker *worker, const struct run_outcome *outcome,
                       const char *failure)
{
    struct report report = worker->job->report;
    AUTO_BUFFER struct buffer plotly = {0};
    if (report.view.trust == HTML_TRUSTED && chart_needs_plotly(worker->job->notebook))
        find_plotly(worker, &plotly);
    report.failure = failure;
    report.failed_cells = outcome->failed_cells;
    report.view.plotly = buffer_view(&plotly);
    report.view.read_image = read_image;
    report.view.context = worker;
    report_write(out, worker->job->notebook, &report);
    if (report.view.scripts_left_out)
        log_warning(NULL, "the page lacks outputs that need scripts, such as interactive charts; "
                          "add --allow-scripts if you trust the notebook");
}

/* The answer is the notebook, a NUL, which JSON never holds, and the page. */
static int work(void *context, struct buffer *answer, struct error *err)
{
    struct worker *worker = context;
    const struct run_job *job = worker->job;
    struct run_outcome outcome = {0};
    struct client *client = client_new(worker->session);
    int result = runner_run(job->notebook, client, &job->settings, worker->stops, &outcome, err);
    client_free(&client);
    if (!outcome.started)
        return result;
    if (job->wanted[FORMAT_NOTEBOOK])
        notebook_write(answer, job->notebook);
    buffer_add_char(answer, '\0');
    if (job->wanted[FORMAT_PAGE])
        write_page(answer, worker, &outcome, result < 0 ? err->text : NULL);
    return result;
}

/* A signal that the caller ignores, as nohup does, stays ignored. */
static int catch_stops(void)
{
    static const int STOPS[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(STOPS); i++) {
        struct sigaction action;
        if (sigaction(STOPS[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, STOPS[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* A terminal signals the worker too, but the worker keeps those blocked and so counts each once. */
static void serve(const struct run_job *job, int signals, int stops, int files)
{
    for (;;) {
        struct pollfd watched[] = {{signals, POLLIN}, {files, POLLIN}};
        struct signalfd_siginfo signal;
        poll(watched, COUNT_OF(watched), -1);
        if (watched[0].revents && read(signals, &signal, sizeof signal) > 0)
            file_write_fd(stops, BYTES("!"));
        if (watched[1].revents && !jail_files_serve(job->files, files))
            return;
    }
}

int worker_run(const struct run_job *job, int socket, struct run_results *results,
               struct error *err)
{
    AUTO_CLOSE int session = socket, signals = catch_stops();
    int stops[2] = {-1, -1}, files[2] = {-1, -1};
    bool ready =
        signals >= 0 && pipe2(stops, O_CLOEXEC | O_NONBLOCK) == 0 && packet_pair(files) == 0;
    AUTO_CLOSE int stops_in = stops[0], stops_out = stops[1], asker = files[0], server = files[1];
    if (!ready)
        return error_system(err, "cannot start the run");

    struct worker worker = {job, session, stops_in, asker};
    const struct unprivileged_task task = {
        work, &worker, job->account, {{session, stops_in, asker}, 3}};
    struct unprivileged_child child;
    if (unprivileged_start(&child, &task, err) < 0)
        return -1;
    close_fd(&session);
    close_fd(&asker);
    serve(job, signals, stops_out, server);
    close_fd(&server);

    int result = unprivileged_finish(&child, SSIZE_MAX, &results->all, err);
    results->in[FORMAT_PAGE] = buffer_view(&results->all);
    bytes_split(&results->in[FORMAT_PAGE], '\0', &results->in[FORMAT_NOTEBOOK]);
    return result;
}
