#include "kernelhost/supervisor/lifecycle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "base/trim_heap.h"
#include "base/units.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/host_commands.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/running_cell.h"

#define START_TIMEOUT 120.0
#define EXIT_TIMEOUT 1.5 /* Jupyter sends SIGTERM 2.5 s after its shutdown_request */
#define RESCUE_TIMEOUT 3.0

static void ask_keeper(struct supervisor *s, enum keeper_request request)
{
    packet_send(s->keeper, &(unsigned char){request}, 1, NULL);
}

static void start(struct supervisor *s)
{
    s->phase = PHASE_STARTING;
    s->reason = (struct stop_reason){0};
    s->execution_count = 0;
    ask_keeper(s, KEEPER_START);
    timer_start(s->deadline, START_TIMEOUT);
}

static void remove_jail(struct supervisor *s, enum keeper_request how)
{
    s->phase = PHASE_KILLING;
    evtimer_del(s->deadline);
    jail_link_detach(s);
    ask_keeper(s, how);
}

/* An idle kernel gets a moment to exit by itself, which flushes the files that it has open. */
static void leave(struct supervisor *s, enum cause cause)
{
    if (s->phase == PHASE_DOWN)
        return;
    s->reason = (struct stop_reason){cause, .limit = s->lifetime};
    if (s->phase == PHASE_KILLING)
        return;
    if (s->phase != PHASE_RUNNING || s->frozen || requests_working(s) || s->disposable ||
        s->execution_count == 0) {
        remove_jail(s, KEEPER_KILL);
        return;
    }
    s->phase = PHASE_LEAVING;
    AUTO_MESSAGE struct message *request = message_make(
        CHANNEL_CONTROL, "shutdown_request", s->kernel_session, NULL, BYTES("{\"restart\":false}"));
    link_send(s->link, request);
    timer_start(s->deadline, EXIT_TIMEOUT);
}

static void finish(struct supervisor *s)
{
    requests_abandon(s, &(struct stop_reason){CAUSE_STOP, STATE_LOST}, true);
    output_limit_flush(&s->stray);
    publish_flush(s);
    event_base_loopbreak(s->loop);
}

void lifecycle_exit(struct supervisor *s, enum cause cause)
{
    if (s->exiting)
        return;
    s->exiting = true;
    if (s->phase == PHASE_DOWN)
        finish(s);
    else
        leave(s, cause);
}

void lifecycle_restart(struct supervisor *s)
{
    if (s->exiting)
        return;
    approval_reset(s);
    free(TAKE(s->pending_notice));
    if (s->phase == PHASE_DOWN)
        start(s);
    else
        leave(s, CAUSE_RESTART);
}

void lifecycle_kill(struct supervisor *s, const struct stop_reason *reason)
{
    if (s->phase != PHASE_RUNNING && s->phase != PHASE_STARTING)
        return;
    s->reason = *reason;
    if (s->phase == PHASE_RUNNING && reason->cause != CAUSE_DISK && running_cells_rescuable(s)) {
        s->phase = PHASE_LEAVING;
        jail_link_tell(s, "abandon", BYTES("{}"));
        timer_start(s->deadline, RESCUE_TIMEOUT);
    } else {
        remove_jail(s, KEEPER_KILL);
    }
}

bool lifecycle_wake(struct supervisor *s)
{
    if (s->phase == PHASE_DOWN && !s->exiting)
        start(s);
    if (s->frozen)
        lifecycle_freeze(s, false);
    return s->phase == PHASE_RUNNING;
}

void lifecycle_freeze(struct supervisor *s, bool frozen)
{
    ask_keeper(s, frozen ? KEEPER_FREEZE : KEEPER_THAW);
    if (frozen && !s->frozen)
        s->frozen_at = clock_now();
    if (!frozen && s->frozen)
        running_cells_postpone(s, clock_now() - s->frozen_at);
    s->frozen = frozen;
}

void lifecycle_touch(struct supervisor *s)
{
    s->last_activity = clock_now();
    if (s->claimed && s->limits->idle_timeout)
        timer_start(s->idle_timer, s->limits->idle_timeout);
}

void lifecycle_set_lifetime(struct supervisor *s, double from_now)
{
    double options = clock_now() - s->born + from_now, most = s->limits->lifetime;
    s->lifetime = from_now > 0 && (most == 0 || options < most) ? options : most;
    if (s->lifetime)
        timer_start(s->lifetime_timer, s->born + s->lifetime - clock_now());
}

void lifecycle_claim(struct supervisor *s)
{
    if (s->claimed)
        return;
    s->claimed = true;
    s->born = clock_now();
    lifecycle_set_lifetime(s, 0);
    lifecycle_touch(s);
}

void lifecycle_ready(struct supervisor *s)
{
    s->phase = PHASE_RUNNING;
    s->was_ready = true;
    evtimer_del(s->deadline);
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"best_effort\":");
    describe_best_effort(s, &content);
    buffer_add_char(&content, '}');
    publish_event(s, "kernel_started", content.data);
    commands_settle(s, "restart", NULL);
    if (s->config->setup.binding) /* a server's sessions share these pages */
        footprint_shed();
    requests_advance(s);
}

/* A death that nobody ordered is a crash, unless the meter knows better. */
static void explain(struct supervisor *s, int status, enum state state)
{
    struct stop_reason *reason = &s->reason;
    bool out_of_memory = jail_link_take_events(s) & METER_MEMORY_KILLED;
    if (reason->cause == CAUSE_NONE && out_of_memory)
        *reason =
            (struct stop_reason){CAUSE_MEMORY, .used = (double)jail_link_usage(s).peak_memory};
    else if (reason->cause == CAUSE_NONE)
        *reason = (struct stop_reason){CAUSE_CRASH, .status = status};
    reason->state = state;
}

/* If no cell was running to be told, the next one is. */
static void show_pending_notice(struct supervisor *s)
{
    if (requests_abandon(s, &s->reason, false) || s->reason.cause == CAUSE_RESTART)
        return;
    free(s->pending_notice);
    s->pending_notice = stop_reason_text(&s->reason, s->limits, s->best_effort);
    s->pending_loss = s->reason.state == STATE_LOST;
}

void lifecycle_restored(struct supervisor *s, int status, enum state state)
{
    enum cause cause = s->reason.cause;
    bool expected = cause == CAUSE_TIME || cause == CAUSE_MEMORY;
    if (s->exiting || !s->checkpoints || (s->phase != PHASE_RUNNING && !expected))
        return;
    evtimer_del(s->deadline);
    explain(s, status, state);
    s->phase = PHASE_RUNNING;
    show_pending_notice(s);
    jail_link_tell(s, "resume", BYTES("{}"));
    s->reason = (struct stop_reason){0};
    requests_advance(s);
}

void lifecycle_link_closed(struct supervisor *s, const struct error *err)
{
    if (err && s->reason.cause == CAUSE_NONE)
        s->reason = (struct stop_reason){CAUSE_PROTOCOL, .detail = *err};
    remove_jail(s, s->reason.cause == CAUSE_NONE ? KEEPER_REAP : KEEPER_KILL);
}

/* Everything that waits gets the reason; the next request tries again. */
static void fail_to_start(struct supervisor *s)
{
    s->phase = PHASE_DOWN;
    evtimer_del(s->deadline);
    s->reason.state = STATE_LOST;
    AUTO_FREE char *text = stop_reason_text(&s->reason, s->limits, s->best_effort);
    if (s->config->setup.binding || supervisor_is_detached(s))
        log_error(s->config->id, "%s", text);
    commands_settle(s, "restart", text);
    requests_abandon(s, &s->reason, true);
    if (s->exiting)
        finish(s);
}

static void on_jail_gone(struct supervisor *s, int status)
{
    bool was_ready = s->was_ready;
    s->was_ready = s->frozen = false;
    s->phase = PHASE_DOWN;
    explain(s, status, STATE_LOST);
    enum cause cause = s->reason.cause;
    if (!was_ready && cause != CAUSE_RESTART && !s->exiting) {
        AUTO_FREE char *words = jail_link_last_words(s);
        if (cause == CAUSE_CRASH) {
            s->reason.cause = CAUSE_START;
            error_set(&s->reason.detail, "%s", words);
        }
        fail_to_start(s);
        return;
    }
    AUTO_FREE char *content = xasprintf("{\"reason\":\"%s\"}", cause_name(cause));
    show_pending_notice(s);
    publish_event(s, "kernel_ended", content);

    bool expired = cause == CAUSE_IDLE || cause == CAUSE_LIFETIME;
    if (expired) {
        s->claimed = false; /* a new kernel gets new clocks */
        evtimer_del(s->lifetime_timer);
        evtimer_del(s->idle_timer);
    }
    if (expired && requests_working(s))
        lifecycle_claim(s);
    if (s->exiting || (expired && supervisor_is_detached(s) && !requests_working(s)))
        finish(s);
    else if (cause == CAUSE_RESTART)
        start(s);
    requests_advance(s);
}

static void on_started(struct supervisor *s, struct keeper_report *report, struct descriptors *fds)
{
    if (s->phase != PHASE_STARTING)
        return; /* a kill is already on its way */
    if (!report->failed && jail_link_attach(s, &report->ticket, fds, &report->error) == 0)
        return;
    s->reason = (struct stop_reason){CAUSE_START, .detail = report->error};
    if (report->failed)
        fail_to_start(s);
    else
        remove_jail(s, KEEPER_KILL);
}

static void on_keeper(int socket, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    struct keeper_report report;
    AUTO(descriptors_close) struct descriptors fds = {0};
    if (packet_receive(socket, &report, sizeof report, &fds) != sizeof report) {
        log_error(s->config->id, "the session's keeper is gone, and its jail with it");
        s->exit_status = ERROR_FAILED;
        s->exiting = true;
        finish(s);
    } else if (report.request == KEEPER_START) {
        on_started(s, &report, &fds);
    } else if (report.request == KEEPER_KILL || report.request == KEEPER_REAP) {
        on_jail_gone(s, report.status);
    } else {
        s->frozen &= !report.failed;
        commands_settle(s, "freeze", report.failed ? report.error.text : NULL);
    }
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    if (s->phase == PHASE_STARTING) {
        s->reason = (struct stop_reason){CAUSE_START};
        error_set(&s->reason.detail, "it was not ready after %s",
                  duration_text(START_TIMEOUT).text);
    }
    remove_jail(s, KEEPER_KILL);
}

static void expire(struct supervisor *s, enum cause cause)
{
    if (s->phase == PHASE_DOWN && supervisor_is_detached(s))
        lifecycle_exit(s, cause);
    else if (s->phase == PHASE_DOWN)
        s->claimed = false;
    else if (!s->exiting)
        leave(s, cause);
}

static void on_idle(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    if (requests_working(s))
        timer_start(s->idle_timer, s->limits->idle_timeout);
    else
        expire(s, CAUSE_IDLE);
}

static void on_lifetime(UNUSED int fd, UNUSED short what, void *s)
{
    expire(s, CAUSE_LIFETIME);
}

void lifecycle_set_up(struct supervisor *s)
{
    s->phase = PHASE_STARTING;
    s->last_activity = clock_now();
    s->lifetime = s->limits->lifetime;
    s->deadline = evtimer_new(s->loop, on_deadline, s);
    s->idle_timer = evtimer_new(s->loop, on_idle, s);
    s->lifetime_timer = evtimer_new(s->loop, on_lifetime, s);
    timer_start(s->deadline, START_TIMEOUT);
    event_add(event_new(s->loop, s->keeper, EV_READ | EV_PERSIST, on_keeper, s), NULL);
}
