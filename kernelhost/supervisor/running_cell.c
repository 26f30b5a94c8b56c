#include "kernelhost/supervisor/running_cell.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/timer.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/file_changes.h"
#include "kernelhost/supervisor/idempotency.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/lifecycle.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/stop_on_error.h"

/* From the interrupt at a limit to the kill. */
#define GRACE 3.0

/* A kernel that has not taken a cell up by then is busy with something else. */
#define TAKE_UP 0.15

#define MAX_CODE_IN_NOTICE (4 * KIB)

struct turn {
    struct budget budget;
    struct event *timer;
    double started, deadline, limit;
    struct usage usage; /* at the start */
    struct snapshot *files;
    struct message *reply;
    struct ending stopped; /* by a limit */
    uint64_t unrecorded;
    bool idle, begun, recorded;
    bool interrupt_wanted; /* as soon as it has begun */
    bool state_lost;       /* before this cell, and not yet told */
};

static void emit(void *owner, struct message *message)
{
    struct request *request = owner;
    publish(request->supervisor, request, message);
}

static void stop(struct request *request, enum cause cause)
{
    struct turn *turn = request->turn;
    if (turn->stopped.cause == CAUSE_TIME)
        return;
    struct usage now = guest_usage(request->supervisor);
    turn->stopped = (struct ending){cause, .limit = turn->limit};
    turn->stopped.used = (double)(cause == CAUSE_DISK ? now.disk : now.memory);
    turn_interrupt(request);

    /* Linux ends what runs on into the memory limit. For the others, we must. */
    if (cause != CAUSE_MEMORY &&
        (!turn->deadline || turn->deadline > clock_now() + GRACE || cause == CAUSE_TIME)) {
        turn->deadline = clock_now() + GRACE;
        timer_start(turn->timer, GRACE);
    }
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *owner)
{
    struct request *request = owner;
    struct turn *turn = request->turn;
    if (request->supervisor->frozen)
        return; /* turns_postpone sets it going again */
    if (turn->stopped.cause == CAUSE_TIME || turn->stopped.cause == CAUSE_DISK)
        life_kill(request->supervisor, &turn->stopped);
    else
        stop(request, CAUSE_TIME);
}

struct turn *turn_new(struct request *request)
{
    const struct message *message = request->message;
    struct supervisor *s = request->supervisor;
    if (message->channel == CHANNEL_HOST ||
        !(requests_is_cell(request) || message_is(message, "checkpoint_request") ||
          message_is(message, "rollback_request")))
        return NULL;
    struct turn *turn = xcalloc(1, sizeof *turn);
    turn->budget = budget_new(s->limits->max_output, emit, request);
    turn->timer = evtimer_new(s->loop, on_deadline, request);
    double wish = scan_number(message_extra(message, "timeout"), 0), limit = s->limits->timeout;
    turn->limit = wish > 0 && (limit == 0 || wish < limit) ? wish : limit;
    s->last_arrival = clock_now();
    life_claim(s);
    return turn;
}

void turn_free(struct turn **variable)
{
    AUTO_FREE struct turn *turn = TAKE(*variable);
    if (!turn)
        return;
    event_free(turn->timer);
    snapshot_free(&turn->files);
    message_release(&turn->reply);
}

static void record(struct request *request)
{
    struct turn *turn = request->turn;
    if (turn->recorded)
        return;
    turn->recorded = true;
    turn->unrecorded = request->supervisor->unrecorded;
    if (requests_is_cell(request))
        recall_record(request);
}

bool turn_start(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct turn *turn = request->turn;
    if (!requests_is_cell(request) && !s->checkpoints) {
        struct ending refusal = {CAUSE_DENIED};
        error_set(&refusal.detail, "This kernel has no checkpoints; only the Python engine has.");
        turn_fail(request, &refusal);
        return true;
    }
    if (requests_is_cell(request) && request->stage == STAGE_WAITING) {
        enum gate_answer answer = gate_ask(request);
        if (answer != GATE_OPEN)
            return answer == GATE_REFUSED;
    }
    turn->usage = guest_begin_cell(s);
    if (s->phase != PHASE_RUNNING)
        return false; /* it was past a limit, and is being replaced */
    record(request);
    if (s->charter->workspace >= 0 && !turn->files &&
        scan_bool(message_extra(request->message, "files"), false))
        turn->files = snapshot_take(s->charter->workspace);
    turn->started = clock_now();
    if (turn->limit) {
        turn->deadline = turn->started + turn->limit;
        timer_start(turn->timer, turn->limit);
    }
    /* We stop the queue ourselves; the kernel's own stop would catch the next cell we send. */
    AUTO_MESSAGE struct message *sent =
        runall_applies(request)
            ? message_with_member(request->message, PART_CONTENT, "stop_on_error", BYTES("false"))
            : message_retain(request->message);
    request->stage = STAGE_SENT;
    link_send(s->link, sent);
    if (requests_is_cell(request))
        clients_notify(s, "cell_started", "{}");
    return false;
}

/* Tells what happened since the last cell, once the kernel has announced this one. */
static void tell_news(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (!requests_is_heard(request))
        return;
    if (s->charter->setup.notice && !s->noticed)
        publish_notice(request, s->charter->setup.notice);
    s->noticed = true;
    AUTO_FREE char *news = TAKE(s->news);
    if (news) {
        publish_notice(request, news);
        request->turn->state_lost = s->news_lost;
    }
}

static bool is_interruption(const struct message *message)
{
    return scan_equals(message_field(message, "ename"), "KeyboardInterrupt") ||
           scan_equals(message_field(message, "status"), "abort");
}

void turn_output(struct request *request, struct message *message)
{
    struct supervisor *s = request->supervisor;
    struct turn *turn = request->turn;
    if (message_is(message, "error") && turn->stopped.cause && is_interruption(message))
        return; /* the verdict takes its place */
    if (message_is(message, "error") && runall_applies(request))
        runall_mark(request);
    /* The echo of the code is not output. Escaping can make it six times as long. */
    if (turn->begun || !message_is(message, "execute_input") ||
        message->size > 6 * request->message->size + MESSAGE_MAX_HEADER) {
        budget_add(&turn->budget, message);
        return;
    }
    publish(s, request, message);
    turn->begun = true;
    double count = scan_number(message_field(message, "execution_count"), 0);
    s->execution_count = count >= 0 && count < 1e15 ? (uint64_t)count : 0;
    tell_news(request);
    if (turn->interrupt_wanted)
        guest_tell(s, "interrupt", BYTES("{}"));
}

void turn_hold_reply(struct request *request, struct message *reply)
{
    if (!request->turn->reply)
        request->turn->reply = budget_shorten(&request->turn->budget, reply);
}

void turn_hold_idle(struct request *request)
{
    request->turn->idle = true;
}

bool turn_has_reply(const struct request *request)
{
    return request->turn->reply;
}

bool turn_has_idle(const struct request *request)
{
    return request->turn->idle;
}

void turn_show_output(struct request *request)
{
    budget_flush(&request->turn->budget);
}

static void add_verdict(struct buffer *out, struct request *request, const char *status,
                        enum state state)
{
    struct supervisor *s = request->supervisor;
    struct turn *turn = request->turn;
    struct usage now = turn->started ? guest_usage(s) : (struct usage){0};
    buffer_printf(out,
                  "{\"status\":\"%s\",\"state\":\"%s\",\"cut\":%" PRIu64 ",\"usage\":{\"wall_ms\":"
                  "%.3f,\"cpu_ms\":%.3f,\"peak_memory\":%" PRIu64 "}",
                  status, state_name(turn->state_lost ? STATE_LOST : state), turn->budget.cut,
                  turn->started ? (clock_now() - turn->started) * 1e3 : 0,
                  MAX(now.cpu_seconds - turn->usage.cpu_seconds, 0) * 1e3, now.peak_memory);
    if (turn->files)
        snapshot_add_changes(out, turn->files, s->charter->workspace);
    if (s->unrecorded > turn->unrecorded)
        buffer_printf(out, ",\"unrecorded\":%" PRIu64, s->unrecorded - turn->unrecorded);
}

static void add_code(struct buffer *out, const struct request *request)
{
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer redacted = {0};
    scan_string(&code, message_field(request->message, "code"));
    redactor_text(request->supervisor->redactor, &redacted, buffer_view(&code));
    scan_quote(out, utf8_head(buffer_view(&redacted), MAX_CODE_IN_NOTICE));
}

/* Sends `reply` with the verdict in its metadata. `extra` is more members, each after a comma. */
static void conclude(struct request *request, const struct message *reply, const char *status,
                     enum state state, const char *extra)
{
    struct supervisor *s = request->supervisor;
    AUTO_BUFFER struct buffer verdict = {0};
    publish_flush(s);
    add_verdict(&verdict, request, status, state);
    buffer_printf(&verdict, "%s}", extra);
    AUTO_MESSAGE struct message *final =
        message_with_member(reply, PART_METADATA, "kernelhost", buffer_view(&verdict));
    publish_record(s, final);
    if (requests_is_cell(request)) {
        gate_count(request, status);
        buffer_truncate(&verdict, verdict.size - 1);
        buffer_add_text(&verdict, ",\"code\":");
        add_code(&verdict, request);
        clients_notify(s, "cell_ended", "%s,\"running\":%u}", verdict.data,
                       requests_running(s, request));
    }
    requests_end(request, final);
}

/* As ipykernel's, the reply has no execution_count, which a front end would show as a run. */
void turn_abort(struct request *request)
{
    record(request);
    AUTO_MESSAGE struct message *reply = requests_reply(request, BYTES("{\"status\":\"aborted\"}"));
    conclude(request, reply, "aborted", STATE_KEPT, "");
}

/* As conclude, and then stops the cells behind it if it should. */
static void conclude_in_order(struct request *request, const struct message *reply,
                              const char *status, enum state state, const char *extra)
{
    struct supervisor *s = request->supervisor;
    bool aborts = !same(status, "ok") && runall_applies(request);
    if (aborts && !request->failing)
        runall_mark(request);
    AUTO_FREE char *lane = bytes_dup(request->lane);
    conclude(request, reply, status, state, extra);
    runall_resolve(s, bytes_of(lane), aborts);
}

void turn_fail(struct request *request, const struct ending *cause)
{
    struct supervisor *s = request->supervisor;
    struct turn *turn = request->turn;
    struct ending ending = *cause;
    if (ending.cause == CAUSE_TIME && turn->started)
        ending.used = clock_now() - turn->started;
    record(request);
    if (!request->busy)
        publish_status(request, "busy");
    request->busy = true;
    turn_show_output(request);

    AUTO_FREE char *text = ending_text(&ending, s->limits, s->best_effort);
    AUTO_BUFFER struct buffer error = {0};
    AUTO_BUFFER struct buffer content = {0};
    requests_add_error(&error, cause_ename(ending.cause), text);
    if (requests_is_cell(request)) {
        scan_set(&content, buffer_view(&error), "status", NO_BYTES);
        AUTO_MESSAGE struct message *output = message_make(
            CHANNEL_IOPUB, "error", s->kernel_session, request->message, buffer_view(&content));
        publish(s, request, output);
    }
    buffer_truncate(&error, error.size - 1);
    buffer_printf(&error, ",\"execution_count\":%" PRIu64 "}", s->execution_count);
    AUTO_MESSAGE struct message *reply = requests_reply(request, buffer_view(&error));
    AUTO_FREE char *extra =
        ending.cause == CAUSE_START      ? xasprintf(",\"start_failure\":%d", ending.detail.kind)
        : ending.cause == CAUSE_APPROVAL ? xasprintf(",\"approval\":\"%s\"", ending.approval.text)
        : ending.cause == CAUSE_CONFLICT ? xstrdup(",\"conflict\":true")
                                         : xstrdup("");
    request->failing = false; /* so that all that wait now are stopped */
    conclude_in_order(request, reply, cause_status(ending.cause), ending.state, extra);
}

void turn_finish(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct turn *turn = request->turn;
    struct message *reply = turn->reply;
    bool ok = reply && scan_equals(message_field(reply, "status"), "ok");
    bool interrupted = reply ? !ok && is_interruption(reply) : turn->interrupt_wanted;
    enum state state = reply && scan_equals(message_extra(reply, "state"), "rolled_back")
                           ? STATE_ROLLED_BACK
                           : STATE_KEPT;
    bool was_running = s->phase == PHASE_RUNNING;
    unsigned met = guest_take_events(s);
    if (was_running && s->phase != PHASE_RUNNING)
        return; /* it went past a limit at the last, and ends with the kernel */
    if (met & METER_DISK_OVER && !turn->stopped.cause)
        turn->stopped = (struct ending){CAUSE_DISK, .used = (double)guest_usage(s).disk};
    if (turn->stopped.cause && (turn->stopped.cause != CAUSE_MEMORY || interrupted || !reply)) {
        turn->stopped.state = state;
        turn_fail(request, &turn->stopped);
    } else if (!reply) {
        turn_fail(request, &(struct ending){interrupted ? CAUSE_INTERRUPT : CAUSE_SILENCE});
    } else {
        turn_show_output(request);
        if (!turn->begun)
            tell_news(request);
        AUTO_FREE char *note = limits_met_text(met, s->limits, s->best_effort);
        if (note && requests_is_heard(request))
            publish_notice(request, note);
        conclude_in_order(request, reply,
                          ok            ? "ok"
                          : interrupted ? "interrupted"
                                        : "error",
                          state, "");
    }
}

void turn_interrupt(struct request *request)
{
    /* A kernel ignores an interrupt that comes before it has taken the cell up. */
    request->turn->interrupt_wanted = true;
    if (request->turn->begun || !requests_is_heard(request) ||
        clock_now() - request->turn->started > TAKE_UP)
        guest_tell(request->supervisor, "interrupt", BYTES("{}"));
}

void turns_stop(struct supervisor *s, enum cause cause)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->turn && request->stage == STAGE_SENT) {
            if (request->turn->stopped.cause != CAUSE_DISK)
                stop(request, cause);
            return;
        }
    }
}

void turns_postpone(struct supervisor *s, double seconds)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->turn && request->stage == STAGE_SENT && request->turn->deadline) {
            request->turn->deadline += seconds;
            timer_start(request->turn->timer, request->turn->deadline - clock_now());
        }
    }
}

bool turns_rescuable(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->stage == STAGE_SENT &&
            scan_equals(message_extra(request->message, "on_error"), "rollback"))
            break;
    return s->checkpoints && (request || s->limits->rescue);
}
