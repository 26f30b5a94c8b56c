#include "kernelhost/supervisor/running_cell.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/timer.h"
#include "kernelhost/supervisor/cell_state.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/expiry.h"
#include "kernelhost/supervisor/file_changes.h"
#include "kernelhost/supervisor/idempotency.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/stop_on_error.h"

/* From the interrupt at a limit to the kill. */
#define GRACE 3.0

/* A kernel that has not taken a cell up by then is busy with something else. */
#define TAKE_UP 0.15

static void emit(void *owner, struct message *message)
{
    struct request *request = owner;
    publish(request->supervisor, request, message);
}

static void stop(struct request *request, enum cause cause)
{
    struct running_cell *cell = request->cell;
    if (cell->stopped.cause && cell->stopped.cause != CAUSE_MEMORY)
        return; /* its grace is running */
    struct usage now = jail_link_usage(request->supervisor);
    cell->stopped = (struct stop_reason){cause, .limit = cell->limit};
    cell->stopped.used = (double)(cause == CAUSE_DISK ? now.disk : now.memory);
    running_cell_interrupt(request);

    /* Linux ends what runs on into the memory limit. For the others, we must. */
    if (cause != CAUSE_MEMORY) {
        cell->deadline = clock_now() + GRACE;
        timer_start(cell->timer, GRACE);
    }
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *owner)
{
    struct request *request = owner;
    struct running_cell *cell = request->cell;
    if (request->supervisor->frozen)
        return; /* running_cells_postpone sets it going again */
    if (cell->stopped.cause && cell->stopped.cause != CAUSE_MEMORY)
        lifecycle_kill(&request->supervisor->life, &cell->stopped);
    else
        stop(request, CAUSE_TIME);
}

struct running_cell *running_cell_new(struct request *request)
{
    const struct message *message = request->message;
    struct supervisor *s = request->supervisor;
    if (message->channel == CHANNEL_HOST ||
        !(requests_is_cell(request) || message_is(message, "checkpoint_request") ||
          message_is(message, "rollback_request") || requests_is_for_snapshots(request)))
        return NULL;
    struct running_cell *cell = xcalloc(1, sizeof *cell);
    cell->output_limit = output_limit_new(s->limits->max_output, emit, request);
    cell->timer = evtimer_new(s->loop, on_deadline, request);
    double wanted = scan_number(message_extra(message, "timeout"), 0), limit = s->limits->timeout;
    cell->limit = wanted > 0 && (limit == 0 || wanted < limit) ? wanted : limit;
    s->last_arrival = clock_now();
    expiry_claim(s);
    return cell;
}

void running_cell_watch_files(struct request *request)
{
    int workspace = request->supervisor->config->workspace;
    if (workspace >= 0 && scan_bool(message_extra(request->message, "files"), false))
        request->files = file_changes_begin(request->supervisor->meter, workspace);
}

int cell_record(struct request *request, bool will_run, struct error *err)
{
    struct running_cell *cell = request->cell;
    if (cell->recorded)
        return 0;
    cell->recorded = true;
    cell->unrecorded = request->supervisor->unrecorded;
    return requests_is_cell(request) ? idempotency_record(request, will_run, err) : 0;
}

bool running_cell_start(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct running_cell *cell = request->cell;
    if (!requests_is_cell(request) && !s->checkpoints) {
        struct stop_reason refusal = {CAUSE_DENIED};
        error_set(&refusal.detail, "This kernel has no checkpoints; only the Python engine has.");
        running_cell_fail(request, &refusal);
        return true;
    }
    cell->usage = jail_link_begin_cell(s);
    if (s->life.phase != PHASE_RUNNING)
        return false; /* it was past a limit, and is being replaced */
    struct stop_reason unrecorded = {CAUSE_UNRECORDED};
    if (cell_record(request, true, &unrecorded.detail) < 0) {
        running_cell_fail(request, &unrecorded);
        return true;
    }
    running_cell_watch_files(request);
    cell->started = clock_now();
    if (cell->limit) {
        cell->deadline = cell->started + cell->limit;
        timer_start(cell->timer, cell->limit);
    }
    /* We stop the queue ourselves; the kernel's own stop would catch the next cell we send. */
    AUTO_MESSAGE struct message *sent =
        stop_on_error_applies(request)
            ? message_with_member(request->message, PART_CONTENT, "stop_on_error", BYTES("false"))
            : message_retain(request->message);
    request->stage = STAGE_SENT;
    link_send(s->link, sent);
    if (requests_is_cell(request)) {
        AUTO_BUFFER struct buffer code = {0};
        cell_add_code(&code, request);
        clients_notify(s, "cell_started", "{\"code\":%s}", code.data);
    }
    return false;
}

void cell_show_pending_notice(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (!requests_is_heard(request))
        return;
    if (s->config->setup.notice && !s->noticed)
        publish_notice(request, s->config->setup.notice);
    s->noticed = true;
    AUTO_FREE char *pending_notice = TAKE(s->pending_notice);
    if (pending_notice) {
        publish_notice(request, pending_notice);
        request->cell->state_lost = s->pending_loss;
    }
}

bool cell_is_interruption(const struct message *message)
{
    return scan_equals(message_field(message, "ename"), "KeyboardInterrupt") ||
           scan_equals(message_field(message, "status"), "abort");
}

void running_cell_output(struct request *request, struct message *message)
{
    struct supervisor *s = request->supervisor;
    struct running_cell *cell = request->cell;
    if (message_is(message, "error") && cell->stopped.cause && cell_is_interruption(message))
        return; /* the verdict takes its place */
    if (message_is(message, "error") && stop_on_error_applies(request))
        stop_on_error_mark(request);
    /* The echo of the code is not output. Escaping can make it six times as long. */
    if (cell->begun || !message_is(message, "execute_input") ||
        message->size > 6 * request->message->size + MESSAGE_MAX_HEADER) {
        output_limit_add(&cell->output_limit, message);
        return;
    }
    publish(s, request, message);
    cell->begun = true;
    double count = scan_number(message_field(message, "execution_count"), 0);
    s->execution_count = count >= 0 && count < 1e15 ? (uint64_t)count : 0;
    cell_show_pending_notice(request);
    if (cell->interrupt_wanted)
        jail_link_tell(s, "interrupt", BYTES("{}"));
}

void running_cell_hold_reply(struct request *request, struct message *reply)
{
    if (!request->cell->reply)
        request->cell->reply = output_limit_shorten(&request->cell->output_limit, reply);
}

void running_cell_hold_idle(struct request *request)
{
    request->cell->idle = true;
}

bool running_cell_has_reply(const struct request *request)
{
    return request->cell->reply;
}

bool running_cell_has_idle(const struct request *request)
{
    return request->cell->idle;
}

void running_cell_show_output(struct request *request)
{
    output_limit_flush(&request->cell->output_limit);
}

void running_cell_cancel(struct request *request)
{
    stop(request, CAUSE_CANCEL);
}

void running_cell_interrupt(struct request *request)
{
    /* A kernel ignores an interrupt that comes before it has taken the cell up. */
    request->cell->interrupt_wanted = true;
    if (request->cell->begun || !requests_is_heard(request) ||
        clock_now() - request->cell->started > TAKE_UP)
        jail_link_tell(request->supervisor, "interrupt", BYTES("{}"));
}

void running_cells_stop(struct supervisor *s, enum cause cause)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->cell && request->stage == STAGE_SENT) {
            stop(request, cause);
            return;
        }
    }
}

void running_cells_postpone(struct supervisor *s, double seconds)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->cell && request->stage == STAGE_SENT && request->cell->deadline) {
            request->cell->deadline += seconds;
            timer_start(request->cell->timer, request->cell->deadline - clock_now());
        }
    }
}

bool running_cells_rescuable(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->stage == STAGE_SENT &&
            scan_equals(message_extra(request->message, "on_error"), "rollback"))
            break;
    return s->checkpoints && (request || s->limits->rescue);
}
