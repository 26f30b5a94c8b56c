#include "kernelhost/run/runner.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "kernelhost/run/progress.h"
#include "notebooks/collector.h"
#include "notebooks/json_object.h"

#define MAX_OUTPUTS (NOTEBOOK_MAX_SIZE / 2) /* so that the result can be read again */
#define MAX_TRACEBACK (8 * KIB)
#define MAX_REASON 600
#define REDRAW_SECONDS 0.1
#define STOP_SECONDS 3.0 /* how long an interrupted cell gets to end by itself */

struct runner {
    const struct run_settings *settings;
    struct client *client;
    struct collector *collector;
    struct progress progress;
    double stop_deadline; /* or 0 */
    struct run_outcome *outcome;
    bool exited; /* a cell ended the run on purpose */
};

static bool is_run(const struct cell *cell)
{
    return cell->type == CELL_CODE && bytes_trim(buffer_view(&cell->source)).size &&
           !cell_has_tag(cell, "skip-execution");
}

/* The cells that a run executes: code that is not blank and not tagged skip-execution. */
static size_t runner_count(const struct notebook *notebook)
{
    size_t count = 0;
    for (size_t i = 0; i < notebook->count; i++)
        count += is_run(notebook->cells[i]);
    return count;
}

static void on_tick(UNUSED int fd, UNUSED short events, void *context)
{
    struct runner *runner = context;
    if (runner->stop_deadline && clock_now() > runner->stop_deadline)
        client_abandon(runner->client);
    progress_draw(&runner->progress);
}

static void on_stop(int fd, UNUSED short events, void *context)
{
    struct runner *runner = context;
    char byte;
    if (read(fd, &byte, 1) == 1 && !runner->stop_deadline && runner->progress.number)
        client_interrupt(runner->client);
    else
        client_abandon(runner->client);
    runner->stop_deadline = clock_now() + STOP_SECONDS;
    runner->progress.stopping = true;
}

static void on_message(void *context, const struct message *message)
{
    struct runner *runner = context;
    collector_add(runner->collector, message);
    if (runner->settings->log_output && message_is(message, "stream")) {
        AUTO_BUFFER struct buffer text = {0};
        scan_string(&text, message_field(message, "text"));
        progress_print(&runner->progress, buffer_view(&text));
    }
}

/* sys.exit() and sys.exit(0) end a notebook as they end a script. */
static bool is_clean_exit(const struct message *reply)
{
    struct bytes value = message_field(reply, "evalue");
    return scan_equals(message_field(reply, "ename"), "SystemExit") &&
           (scan_equals(value, "") || scan_equals(value, "0") || scan_equals(value, "None"));
}

/* Says "Name: text". The traceback of the cell's own error is printed before that. */
static int describe_failure(struct runner *runner, const struct message *reply, struct error *err)
{
    AUTO_BUFFER struct buffer traceback = {0}, raw = {0}, reason = {0};
    if (scan_equals(message_extra(reply, "status"), "error") && !runner->stop_deadline)
        traceback_text(&traceback, message_field(reply, "traceback"));
    progress_clear(&runner->progress);
    progress_print(&runner->progress, utf8_tail(buffer_view(&traceback), MAX_TRACEBACK));

    if (runner->outcome->started && scan_string(&raw, message_field(reply, "ename")))
        buffer_add_text(&raw, ": ");
    if (!scan_string(&raw, message_field(reply, "evalue")))
        buffer_add_text(&raw, "the kernel gave no reason");
    text_strip_ansi(&reason, bytes_trim(buffer_view(&raw)));
    struct bytes text =
        utf8_head(buffer_view(&reason), runner->outcome->started ? MAX_REASON : sizeof err->text);
    text.size -= text.size && text.data[text.size - 1] == ':';
    return error_set(err, "%.*s", BYTES_ARG(text));
}

static int judge(struct runner *runner, const struct cell *cell, const struct message *reply,
                 struct error *err)
{
    double start_failure = scan_number(message_extra(reply, "start_failure"), 0);
    runner->outcome->started |= !start_failure;
    if (start_failure) {
        describe_failure(runner, reply, err);
        return error_as(err, start_failure == ERROR_MACHINE ? ERROR_MACHINE
                             : start_failure == ERROR_USAGE ? ERROR_USAGE
                                                            : ERROR_FAILED);
    }
    if (scan_equals(message_extra(reply, "status"), "ok"))
        return 0;
    if (is_clean_exit(reply)) {
        runner->exited = !cell_has_tag(cell, "raises-exception");
        return 0;
    }
    /* Without their variables, the cells after a death could only fail in misleading ways. */
    bool expected = cell_has_tag(cell, "raises-exception");
    if (!(expected || runner->settings->allow_errors) ||
        scan_equals(message_extra(reply, "state"), "lost"))
        return describe_failure(runner, reply, err);
    runner->outcome->failed_cells += !expected;
    return 0;
}

static int run_cell(struct runner *runner, struct cell *cell, struct error *err)
{
    struct progress *progress = &runner->progress;
    progress->number++;
    progress->source = buffer_view(&cell->source);
    collector_begin(runner->collector, cell);
    const struct execution execution = {
        .code = progress->source, .listener = on_message, .context = runner};
    AUTO_MESSAGE struct message *reply = client_execute(runner->client, &execution, err);
    if (!reply) {
        runner->outcome->started = true;
        outputs_add_error(&cell->outputs,
                          runner->stop_deadline ? "KeyboardInterrupt" : "KernelDied",
                          bytes_of(err->text));
    }
    int result = reply ? judge(runner, cell, reply, err) : -1;
    if (runner->stop_deadline)
        return error_set(err, "interrupted in cell %zu of %zu", progress->number, progress->total);
    if (result < 0 && runner->outcome->started)
        return error_wrap(err, "cell %zu of %zu failed", progress->number, progress->total);
    return result;
}

/* Also waits for the kernel to start. If it cannot, the first cell is told why. */
static int record_language(struct runner *runner, struct notebook *notebook, struct error *err)
{
    AUTO_MESSAGE struct message *reply =
        client_ask(runner->client, CHANNEL_SHELL, "kernel_info_request", BYTES("{}"), err);
    if (runner->stop_deadline)
        return error_set(err, "interrupted while the kernel was starting");
    if (!reply)
        return -1;
    struct bytes info = message_field(reply, "language_info");
    if (scan_type(scan_get(info, "name")) == SCAN_STRING && utf8_valid(info))
        notebook_set(notebook, "language_info", info);
    return 0;
}

static int run_cells(struct runner *runner, struct notebook *notebook, struct error *err)
{
    int result = record_language(runner, notebook, err);
    runner->outcome->started = result == 0 && runner->progress.total == 0;
    for (size_t i = 0; i < notebook->count; i++) {
        struct cell *cell = notebook->cells[i];
        if (!is_run(cell))
            continue;
        if (result == 0 && !runner->exited) {
            result = run_cell(runner, cell, err);
        } else { /* an earlier run's outputs would pass for this one's */
            cell_clear(cell);
            cell_set(cell, "execution", NO_BYTES);
        }
    }
    return result;
}

int runner_run(struct notebook *notebook, struct client *client,
               const struct run_settings *settings, int stops, struct run_outcome *outcome,
               struct error *err)
{
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, MAX_OUTPUTS);
    struct runner runner = {
        .settings = settings,
        .outcome = outcome,
        .client = client,
        .collector = collector,
        .progress = {settings->show_progress, runner_count(notebook), .since = clock_now()},
    };
    struct event *tick = event_new(client_loop(client), -1, EV_PERSIST, on_tick, &runner);
    struct event *stop =
        event_new(client_loop(client), stops, EV_READ | EV_PERSIST, on_stop, &runner);
    timer_start(tick, REDRAW_SECONDS);
    event_add(stop, NULL);

    int result = run_cells(&runner, notebook, err);

    event_free(stop);
    event_free(tick);
    progress_clear(&runner.progress);
    collector_finish(collector);
    return result;
}
