#include "kernelhost/supervisor/requests.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/timer.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/file_changes.h"
#include "kernelhost/supervisor/idempotency.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/keeper_link.h"
#include "kernelhost/supervisor/local_replies.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/running_cell.h"
#include "kernelhost/supervisor/snapshot_requests.h"
#include "kernelhost/supervisor/stop_on_error.h"
#include "kernelhost/supervisor/subshells.h"

#define MAX_REQUESTS 8192
#define MAX_REQUEST_BYTES (256 * MIB)

/* How long the second of a reply and its idle may lag, with no output in between. */
#define STRAGGLER_TIMEOUT 5.0

void requests_fail(struct request *request, const struct stop_reason *reason)
{
    if (request->cell) {
        running_cell_fail(request, reason);
        return;
    }
    struct supervisor *s = request->supervisor;
    AUTO_FREE char *text = stop_reason_text(reason, s->limits, s->best_effort);
    AUTO_BUFFER struct buffer content = {0};
    if (message_is(request->message, "kernel_info_request"))
        local_add_kernel_info(s, &content, text);
    else
        requests_add_error(&content, cause_ename(reason->cause), text);
    AUTO_MESSAGE struct message *reply = requests_reply(request, buffer_view(&content));
    publish_end(request, reply);
}

static void on_straggler(UNUSED int fd, UNUSED short what, void *owner)
{
    struct request *request = owner;
    struct supervisor *s = request->supervisor;
    if (s->holds || s->frozen)
        timer_start(request->straggler, STRAGGLER_TIMEOUT);
    else if (request->cell)
        running_cell_finish(request);
    else
        requests_fail(request, &(struct stop_reason){CAUSE_SILENCE});
}

/* Whether an earlier request on the same subshell must go first. */
static bool is_blocked(const struct request *request)
{
    if (request->message->channel != CHANNEL_SHELL)
        return false;
    for (const struct request *earlier = TAILQ_FIRST(&request->supervisor->requests);
         earlier != request; earlier = TAILQ_NEXT(earlier, entry))
        if (earlier->message->channel == CHANNEL_SHELL &&
            bytes_equal(earlier->lane, request->lane) &&
            (earlier->stage != STAGE_SENT || (earlier->cell && request->cell)))
            return true;
    return false;
}

/* Ends the request and returns true if it repeats a cell that has ended. */
static bool replay(struct request *request)
{
    AUTO_MESSAGE struct message *reply = NULL;
    struct stop_reason refusal = {0};
    if (!idempotency_replay(request, &reply, &refusal))
        return false;
    if (reply)
        running_cell_end(request, reply);
    else
        running_cell_fail(request, &refusal);
    return true;
}

/* Returns whether that ended any request, and so changed the list. */
static bool step(struct request *request)
{
    struct supervisor *s = request->supervisor;
    if (request->stage == STAGE_SENT || request->stage == STAGE_JUDGING)
        return false;
    if (request->cell && request->stage != STAGE_UNDOING && replay(request))
        return true;
    if (is_blocked(request))
        return false;
    if (s->frozen)
        requests_freeze(s, false);
    if (!lifecycle_wake(&s->life))
        return false;
    if (requests_is_cell(request) && request->stage == STAGE_WAITING) {
        enum approval_answer answer = approval_ask(request);
        if (answer != APPROVAL_OPEN)
            return answer == APPROVAL_REFUSED;
    }
    enum admission admission = snapshots_admit(request);
    if (admission != ADMIT_SEND)
        return admission == ADMIT_ENDED;
    if (request->cell)
        return running_cell_start(request);
    struct stop_reason unrecorded = {CAUSE_UNRECORDED};
    if (message_is(request->message, "guest_command") &&
        publish_record_request(request, true, &unrecorded.detail) < 0) {
        requests_fail(request, &unrecorded);
        return true;
    }
    if (request->message->channel == CHANNEL_HOST)
        running_cell_watch_files(request);
    request->stage = STAGE_SENT;
    link_send(s->link, request->message);
    return false;
}

static void on_advance(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (step(request))
            break; /* publish_end has asked for another pass */
    jail_link_set_busy(s, requests_working(s));
}

static void emit_stray(void *s, struct message *message)
{
    publish(s, NULL, message);
}

/* Output from threads and widget callbacks gets a new allowance whenever the user does anything. */
static void renew_stray(struct supervisor *s)
{
    output_limit_flush(&s->stray);
    s->stray = output_limit_new(s->limits->max_output, emit_stray, s);
}

static void answer_prompt(struct supervisor *s, const struct message *answer)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->prompting && s->link) {
            request->prompting = false;
            link_send(s->link, answer);
            return;
        }
    }
}

/* A prompt for a client that has left would wait for ever. */
static void answer_with_eof(struct supervisor *s)
{
    AUTO_MESSAGE struct message *eof = message_make(CHANNEL_STDIN, "input_reply", s->kernel_session,
                                                    NULL, BYTES("{\"value\":\"\\u0004\"}"));
    answer_prompt(s, eof);
}

struct request *requests_submit(struct client *client, struct bytes route, struct message *message)
{
    struct supervisor *s = client->supervisor;
    if (message->channel == CHANNEL_STDIN) {
        if (message_is(message, "input_reply"))
            answer_prompt(s, message);
        return NULL;
    }
    struct request *request = xmalloc(sizeof *request);
    *request = (struct request){
        .supervisor = s,
        .message = subshells_address(s, message),
        .client = client,
        .straggler = evtimer_new(s->loop, on_straggler, request),
    };
    request->lane = subshells_lane(request->message);
    request->cell = running_cell_new(request);
    buffer_add_bytes(&request->route, route);
    TAILQ_INSERT_TAIL(&s->requests, request, entry);
    s->request_count++;
    s->request_bytes += request->message->size;
    if (message->channel == CHANNEL_SHELL)
        renew_stray(s);
    if (local_reply(request))
        return NULL;
    if (s->request_count > MAX_REQUESTS ||
        MAX(s->request_bytes, s->link ? link_backlog(s->link) : 0) > MAX_REQUEST_BYTES) {
        requests_fail(request, &(struct stop_reason){CAUSE_OVERLOAD});
        return NULL;
    }
    requests_advance(s);
    return request;
}

static void receive_status(struct request *request, struct message *status)
{
    bool idle = message_is_status(status, "idle");
    if (request->busy ? !idle || request->idle : !message_is_status(status, "busy"))
        return;
    request->busy = true;
    if (idle && request->cell) {
        running_cell_hold_idle(request);
        return;
    }
    request->idle = idle;
    publish(request->supervisor, request, status);
}

/* All that the jail may send on the host channel ahead of a request's reply. */
static bool is_progress(const struct message *request, const struct message *message)
{
    static const struct {
        const char *request, *progress;
    } ALLOWED[] = {
        {"guest_command", "guest_command_started"},
        {"guest_command", "guest_command_output"},
    };
    for (size_t i = 0; message->channel == CHANNEL_HOST && i < COUNT_OF(ALLOWED); i++)
        if (message_is(request, ALLOWED[i].request) && message_is(message, ALLOWED[i].progress))
            return true;
    return false;
}

/* metadata.kernelhost is our word, so what the jail put there does not pass. */
static struct message *with_our_metadata(const struct request *request, struct message *reply)
{
    AUTO_BUFFER struct buffer ours = {0};
    if (request->files && request->replied) {
        file_changes_add(&ours, request->files);
        ours.data[0] = '{';
        buffer_add_char(&ours, '}');
    }
    if (!ours.size && !scan_get(reply->parts[PART_METADATA], "kernelhost").data)
        return message_retain(reply);
    return message_with_member(reply, PART_METADATA, "kernelhost",
                               ours.size ? buffer_view(&ours) : NO_BYTES);
}

static void receive_reply(struct request *request, struct message *reply)
{
    AUTO_FREE char *expected = requests_reply_type(request);
    if (reply->channel != request->message->channel || request->replied || !expected)
        return;
    bool final = message_is(reply, expected);
    if (request->cell && final) {
        running_cell_hold_reply(request, reply);
    } else if (final || is_progress(request->message, reply)) {
        request->replied = final;
        subshells_follow(request, reply);
        AUTO_MESSAGE struct message *passed = with_our_metadata(request, reply);
        publish_reply(request, passed);
    }
}

static void receive_prompt(struct request *request, struct message *prompt)
{
    if (!message_is(prompt, "input_request"))
        return;
    request->prompting = true;
    if (request->cell)
        running_cell_show_output(request);
    publish_reply(request, prompt);
    if (!request->client)
        answer_with_eof(request->supervisor);
}

/* On iopub these would pass for a verdict or a cell with any reader that goes by the type alone. */
static bool is_out_of_place(const struct message *message)
{
    return message_is(message, "iopub_welcome") || bytes_contain(message->type, "_reply") ||
           bytes_contain(message->type, "_request");
}

static void receive_output(struct supervisor *s, struct request *request, struct message *message)
{
    if (is_out_of_place(message))
        return;
    if (request && request->cell)
        running_cell_output(request, message);
    else if (request && bytes_start_with(message->type, "comm_"))
        publish(s, request, message);
    else
        output_limit_add(&s->stray, message);
}

static void route(struct supervisor *s, struct message *message)
{
    struct request *request = requests_find(s, message->parent_id);
    if (request && request->stage != STAGE_SENT)
        return; /* it cannot know of that one yet */
    if (message->channel == CHANNEL_IOPUB && !message_is(message, "status"))
        receive_output(s, request, message);
    else if (request && message->channel == CHANNEL_IOPUB)
        receive_status(request, message);
    else if (request && message->channel == CHANNEL_STDIN)
        receive_prompt(request, message);
    else if (request)
        receive_reply(request, message);
    if (!request)
        return;

    bool replied = request->cell ? running_cell_has_reply(request) : request->replied;
    bool idle = request->cell ? running_cell_has_idle(request) : request->idle;
    bool on_host = request->message->channel == CHANNEL_HOST;
    AUTO_FREE char *owed = idle && !replied ? requests_reply_type(request) : NULL;
    if (on_host ? replied : idle && !owed)
        request->cell ? running_cell_finish(request) : publish_end(request, NULL);
    else if (replied || idle)
        timer_start(request->straggler, STRAGGLER_TIMEOUT);
}

void requests_receive(struct supervisor *s, struct message *message)
{
    if (s->deferred.count || stop_on_error_defers(s, message)) {
        message_queue_push(&s->deferred, message);
        jail_link_hold(s, HOLD_SETTLING, true);
    } else {
        route(s, message);
    }
}

static void on_settle_timer(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    if (stop_on_error_still_settling(s))
        return;
    jail_link_hold(s, HOLD_SETTLING, false);
    while (s->deferred.count) {
        AUTO_MESSAGE struct message *message = message_queue_pop(&s->deferred);
        route(s, message);
    }
}

void requests_set_up(struct supervisor *s)
{
    s->advance = event_new(s->loop, -1, 0, on_advance, s);
    s->settle_timer = evtimer_new(s->loop, on_settle_timer, s);
    renew_stray(s);
}

void requests_freeze(struct supervisor *s, bool frozen)
{
    keeper_link_ask(s, frozen ? KEEPER_FREEZE : KEEPER_THAW);
    if (frozen && !s->frozen)
        s->frozen_at = clock_now();
    if (!frozen && s->frozen)
        running_cells_postpone(s, clock_now() - s->frozen_at);
    s->frozen = frozen;
}

bool requests_cancel(struct supervisor *s, struct bytes id)
{
    struct request *request = requests_find(s, id);
    if (!request || !request->cell)
        return false;
    request = idempotency_original(request);
    if (request->stage == STAGE_UNDOING)
        return true; /* it has ended, and its reply is about to come */
    request->cancelled = true;
    if (request->stage != STAGE_SENT) {
        running_cell_fail(request, &(struct stop_reason){CAUSE_INTERRUPT});
        return true;
    }
    if (s->frozen)
        requests_freeze(s, false);
    running_cell_cancel(request);
    return true;
}

void requests_interrupt(struct supervisor *s)
{
    struct request *request, *waiting = NULL;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->cell && request->stage == STAGE_SENT) {
            running_cell_interrupt(request);
            return;
        }
        if (request->cell && request->stage == STAGE_UNDOING)
            return;
        if (request->cell && !requests_is_for_snapshots(request) && !waiting)
            waiting = request;
    }
    /* Some kernels exit on an interrupt that finds them idle. */
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->message->channel == CHANNEL_SHELL && request->busy && !request->idle) {
            jail_link_tell(s, "interrupt", BYTES("{}"));
            break;
        }
    }
    if (waiting)
        requests_fail(waiting, &(struct stop_reason){CAUSE_INTERRUPT});
}

bool requests_abandon(struct supervisor *s, const struct stop_reason *reason, bool all)
{
    bool told = false;
    for (;;) { /* from the start each time, as a cell's failure ends those behind it */
        struct request *request;
        TAILQ_FOREACH (request, &s->requests, entry)
            if (all || request->stage == STAGE_SENT)
                break;
        if (!request)
            return told;
        told |= requests_is_heard(request);
        requests_fail(request, reason);
    }
}

void requests_hand_over(struct supervisor *s, struct client *client, struct client *heir)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry) {
        if (request->client != client)
            continue;
        request->client = heir;
        if (request->prompting && !heir)
            answer_with_eof(s);
    }
}
