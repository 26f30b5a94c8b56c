#include "kernelhost/supervisor/cell_ending.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "base/text.h"
#include "kernelhost/governance/expectation.h"
#include "kernelhost/supervisor/cell_state.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/file_changes.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/openings.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/stop_on_error.h"
#include "kernelhost/supervisor/waking.h"

#define MAX_CODE_IN_NOTICE (4 * KIB)

void running_cell_end(struct request *request, struct message *reply)
{
    AUTO_FREE struct running_cell *cell = request->cell;
    publish_end(request, reply);
    event_free(cell->timer);
    message_release(&cell->reply);
    free(cell->failure.extra);
}

static void add_verdict(struct buffer *out, struct request *request, const char *status,
                        enum state state)
{
    struct supervisor *s = request->supervisor;
    struct running_cell *cell = request->cell;
    struct usage now = cell->failure.status ? cell->failure.usage
                       : cell->started      ? jail_link_usage(s)
                                            : (struct usage){0};
    buffer_printf(out,
                  "{\"status\":\"%s\",\"state\":\"%s\",\"cut\":%" PRIu64 ",\"usage\":{\"wall_ms\":"
                  "%.3f,\"cpu_ms\":%.3f,\"peak_memory\":%" PRIu64 "}",
                  status, state_name(cell->state_lost ? STATE_LOST : state), cell->output_limit.cut,
                  cell->started ? (clock_now() - cell->started) * 1e3 : 0,
                  MAX(now.cpu_seconds - cell->usage.cpu_seconds, 0) * 1e3, now.peak_memory);
    if (request->files)
        file_changes_add(out, request->files);
    if (s->unrecorded > cell->unrecorded)
        buffer_printf(out, ",\"unrecorded\":%" PRIu64, s->unrecorded - cell->unrecorded);
}

void cell_add_code(struct buffer *out, const struct request *request)
{
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer redacted = {0};
    scan_string(&code, message_field(request->message, "code"));
    redactor_text(request->supervisor->redactor, &redacted, buffer_view(&code));
    scan_quote(out, utf8_head(buffer_view(&redacted), MAX_CODE_IN_NOTICE));
}

/* With the time by our own clock, since the header's date is the jail's word. */
static void record_reply(struct request *request, const struct message *reply, struct bytes verdict)
{
    AUTO_FREE char *now = xasprintf("%.3f", clock_wall());
    AUTO_BUFFER struct buffer dated = {0};
    scan_set(&dated, verdict, "ended", bytes_of(now));
    AUTO_MESSAGE struct message *record =
        message_with_member(reply, PART_METADATA, "kernelhost", buffer_view(&dated));
    publish_record(request->supervisor, record, requests_key(request).data);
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
    if (s->journal && !request->off_record)
        record_reply(request, final, buffer_view(&verdict));
    if (requests_is_cell(request)) {
        if (request->stage == STAGE_SENT && requests_is_heard(request))
            s->failures = same(status, "ok") ? 0 : s->failures + 1;
        buffer_truncate(&verdict, verdict.size - 1);
        buffer_add_text(&verdict, ",\"code\":");
        cell_add_code(&verdict, request);
        clients_notify(s, "cell_ended", "%s,\"running\":%u}", verdict.data,
                       requests_running(s, request));
    }
    running_cell_end(request, final);
}

/* As ipykernel's, the reply has no execution_count, which a front end would show as a run. */
static void abort_unrun(struct request *request)
{
    cell_record(request, false, &(struct error){0});
    AUTO_MESSAGE struct message *reply = requests_reply(request, BYTES("{\"status\":\"aborted\"}"));
    conclude(request, reply, "aborted", STATE_KEPT, "");
}

/* A cell on that subshell has ended: aborts the marked ones if it failed, and else unmarks them. */
static void resolve_marked(struct supervisor *s, struct bytes lane, bool failed)
{
    for (struct request *next = TAILQ_FIRST(&s->requests), *request; (request = next);) {
        next = TAILQ_NEXT(request, entry);
        if (!request->doomed || !bytes_equal(request->lane, lane))
            continue;
        request->doomed = false;
        if (failed)
            abort_unrun(request);
    }
}

static bool can_undo(const struct request *request)
{
    return request->snapshot_step == STEP_SAVED && request->stage == STAGE_SENT &&
           !request->supervisor->life.exiting;
}

/* As conclude, and then stops the cells behind it if it should. */
static void conclude_in_order(struct request *request, const struct message *reply,
                              const char *status, enum state state, const char *extra)
{
    struct supervisor *s = request->supervisor;
    if (!same(status, "ok") && can_undo(request)) {
        struct message *kept = message_retain((struct message *)reply);
        message_release(&request->cell->reply);
        request->cell->reply = kept;
        request->cell->failure = (struct outcome){status, xstrdup(extra), jail_link_usage(s)};
        request->stage = STAGE_UNDOING;
        request->snapshot_step = STEP_RETURNING;
        waking_go_back(s, SNAPSHOT_BEFORE);
        requests_advance(s);
        evtimer_del(request->cell->timer);
        evtimer_del(request->straggler);
        return;
    }
    bool aborts = !same(status, "ok") && stop_on_error_applies(request);
    if (aborts && !request->failing)
        stop_on_error_mark(request);
    bool was_at_head = aborts || request->stage == STAGE_SENT;
    AUTO_FREE char *lane = bytes_dup(request->lane);
    conclude(request, reply, status, state, extra);
    if (was_at_head)
        resolve_marked(s, bytes_of(lane), aborts);
}

void running_cell_undone(struct request *request, enum state state)
{
    const struct outcome *failure = &request->cell->failure;
    request->stage = STAGE_SENT;
    conclude_in_order(request, request->cell->reply, failure->status, state, failure->extra);
}

void running_cell_fail(struct request *request, const struct stop_reason *cause)
{
    struct supervisor *s = request->supervisor;
    struct running_cell *cell = request->cell;
    struct stop_reason reason = *cause;
    if (can_undo(request))
        reason.state = STATE_ROLLED_BACK;
    if (reason.cause == CAUSE_TIME && cell->started)
        reason.used = clock_now() - cell->started;
    cell_record(request, false, &(struct error){0});
    if (!request->busy)
        publish_status(request, "busy");
    request->busy = true;
    running_cell_show_output(request);

    AUTO_FREE char *text = stop_reason_text(&reason, s->limits, s->best_effort);
    AUTO_BUFFER struct buffer error = {0};
    AUTO_BUFFER struct buffer content = {0};
    requests_add_error(&error, cause_ename(reason.cause), text);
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
        reason.cause == CAUSE_START      ? xasprintf(",\"start_failure\":%d", reason.detail.kind)
        : reason.cause == CAUSE_HOST     ? xstrdup(",\"host_failure\":true")
        : reason.cause == CAUSE_APPROVAL ? xasprintf(",\"approval\":\"%s\"", reason.approval.text)
        : reason.cause == CAUSE_CONFLICT ? xstrdup(",\"conflict\":true")
                                         : xstrdup("");
    request->failing = false; /* so that all that wait now are stopped */
    conclude_in_order(request, reply, cause_status(reason.cause), reason.state, extra);
}

/* As IPython's exit() does. The kernel may still take a moment, in which it would accept a cell. */
static bool asks_to_exit(const struct message *reply)
{
    for (struct bytes rest = message_field(reply, "payload"), item; scan_next_item(&rest, &item);)
        if (scan_equals(scan_get(item, "source"), "ask_exit"))
            return !scan_bool(scan_get(item, "keepkernel"), false);
    return false;
}

/* `met` holds meter_event flags. */
static void pass_reply(struct request *request, const char *status, enum state state, unsigned met)
{
    struct supervisor *s = request->supervisor;
    running_cell_show_output(request);
    if (!request->cell->begun)
        cell_show_pending_notice(request);
    AUTO_FREE char *note = limits_met_text(met, s->limits, s->best_effort);
    if (s->jail_is_full && jail_link_needs_full_jail(s)) {
        free(note);
        note = workspace_full_text(s->workspace_size, s->limits);
    }
    if (note && requests_is_heard(request))
        publish_notice(request, note);
    AUTO_FREE char *more = requests_is_heard(request) ? openings_take_notice(s->openings) : NULL;
    if (more)
        publish_notice(request, more);
    bool exits = asks_to_exit(request->cell->reply);
    conclude_in_order(request, request->cell->reply, status, exits ? STATE_LOST : state, "");
    if (exits)
        lifecycle_retire(&s->life, &(struct stop_reason){CAUSE_EXIT});
}

/* True if its value is not as expected. It has then ended, or will once the engine has undone it.
 */
static bool reject_value(struct request *request)
{
    struct supervisor *s = request->supervisor;
    const struct message *reply = request->cell->reply;
    AUTO_MESSAGE struct message *mismatch = expectation_judge(request->message, reply);
    if (!mismatch)
        return false;
    struct stop_reason reason = {CAUSE_UNEXPECTED};
    AUTO_FREE char *why = scan_dup(message_field(mismatch, "evalue"));
    error_set(&reason.detail, "%s", why);
    if (s->life.phase == PHASE_RUNNING && scan_bool(message_extra(reply, "undoable"), false) &&
        scan_equals(message_extra(request->message, "on_error"), "rollback"))
        lifecycle_kill(&s->life, &reason);
    else
        running_cell_fail(request, &reason);
    return true;
}

void running_cell_finish(struct request *request)
{
    struct supervisor *s = request->supervisor;
    struct running_cell *cell = request->cell;
    struct message *reply = cell->reply;
    bool ok = reply && scan_equals(message_field(reply, "status"), "ok");
    enum state state = reply && scan_equals(message_extra(reply, "state"), "rolled_back")
                           ? STATE_ROLLED_BACK
                           : STATE_KEPT;
    bool was_running = s->life.phase == PHASE_RUNNING;
    if (!was_running && s->life.reason.cause == CAUSE_UNEXPECTED)
        return; /* it is being undone */
    if (cell->stopped.cause == CAUSE_DISK && s->meter && meter_files(s->meter))
        file_index_catch_up(meter_files(s->meter)); /* or the next cell is blamed for the rest */
    unsigned met = jail_link_take_events(s);
    if (was_running && s->life.phase != PHASE_RUNNING)
        return; /* it went past a limit at the last, and ends with the kernel */
    if (met & METER_DISK_OVER && !cell->stopped.cause)
        cell->stopped = (struct stop_reason){CAUSE_DISK, .used = (double)jail_link_usage(s).disk};

    /* A cell may finish in spite of an interrupt. Only at a time or disk limit is that no help. */
    enum cause cause = cell->stopped.cause;
    if (cause && (!ok || cause == CAUSE_TIME || cause == CAUSE_DISK)) {
        cell->stopped.state = state;
        running_cell_fail(request, &cell->stopped);
    } else if (!reply) {
        running_cell_fail(request, &(struct stop_reason){cell->interrupt_wanted ? CAUSE_CUT_SHORT
                                                                                : CAUSE_SILENCE});
    } else if (!reject_value(request)) {
        pass_reply(request,
                   ok                            ? "ok"
                   : cell_is_interruption(reply) ? "interrupted"
                                                 : "error",
                   state, met);
    }
}
