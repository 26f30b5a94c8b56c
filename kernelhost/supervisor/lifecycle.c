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

#define START_PATIENCE 120.0
#define EXIT_PATIENCE 1.5 /* Jupyter sends SIGTERM 2.5 s after its shutdown_request */
#define RESCUE_PATIENCE 3.0

static void ask_keeper(struct supervisor *s, enum keeper_request request)
{
    packet_send(s->keeper, &(unsigned char){request}, 1, NULL);
}

static void start(struct supervisor *s)
{
    s->phase = PHASE_STARTING;
    s->ending = (struct ending){0};
    s->execution_count = 0;
    ask_keeper(s, KEEPER_START);
    timer_start(s->patience, START_PATIENCE);
}

static void remove_jail(struct supervisor *s, enum keeper_request how)
{
    s->phase = PHASE_KILLING;
    evtimer_del(s->patience);
    guest_detach(s);
    ask_keeper(s, how);
}

/* An idle kernel gets a moment to exit by itself, which flushes the files that it has open. */
static void leave(struct supervisor *s, enum cause cause)
{
    if (s->phase == PHASE_DOWN)
        return;
    s->ending = (struct ending){cause, .limit = s->lifetime};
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
    timer_start(s->patience, EXIT_PATIENCE);
}

static void finish(struct supervisor *s)
{
    requests_abandon(s, &(struct ending){CAUSE_STOP, STATE_LOST}, true);
    budget_flush(&s->stray);
    publish_flush(s);
    event_base_loopbreak(s->loop);
}

void life_exit(struct supervisor *s, enum cause cause)
{
    if (s->exiting)
        return;
    s->exiting = true;
    if (s->phase == PHASE_DOWN)
        finish(s);
    else
        leave(s, cause);
}

void life_restart(struct supervisor *s)
{
    if (s->exiting)
        return;
    gate_reset(s);
    free(TAKE(s->news));
    if (s->phase == PHASE_DOWN)
        start(s);
    else
        leave(s, CAUSE_RESTART);
}

void life_kill(struct supervisor *s, const struct ending *ending)
{
    if (s->phase != PHASE_RUNNING && s->phase != PHASE_STARTING)
        return;
    s->ending = *ending;
    if (s->phase == PHASE_RUNNING && ending->cause != CAUSE_DISK && turns_rescuable(s)) {
        s->phase = PHASE_LEAVING;
        guest_tell(s, "abandon", BYTES("{}"));
        timer_start(s->patience, RESCUE_PATIENCE);
    } else {
        remove_jail(s, KEEPER_KILL);
    }
}

bool life_wake(struct supervisor *s)
{
    if (s->phase == PHASE_DOWN && !s->exiting)
        start(s);
    if (s->frozen)
        life_freeze(s, false);
    return s->phase == PHASE_RUNNING;
}

void life_freeze(struct supervisor *s, bool frozen)
{
    ask_keeper(s, frozen ? KEEPER_FREEZE : KEEPER_THAW);
    if (frozen && !s->frozen)
        s->frozen_at = clock_now();
    if (!frozen && s->frozen)
        turns_postpone(s, clock_now() - s->frozen_at);
    s->frozen = frozen;
}

void life_touch(struct supervisor *s)
{
    s->last_activity = clock_now();
    if (s->claimed && s->limits->idle_timeout)
        timer_start(s->idle_timer, s->limits->idle_timeout);
}

void life_set_lifetime(struct supervisor *s, double from_now)
{
    double wish = clock_now() - s->born + from_now, most = s->limits->lifetime;
    s->lifetime = from_now > 0 && (most == 0 || wish < most) ? wish : most;
    if (s->lifetime)
        timer_start(s->lifetime_timer, s->born + s->lifetime - clock_now());
}

void life_claim(struct supervisor *s)
{
    if (s->claimed)
        return;
    s->claimed = true;
    s->born = clock_now();
    life_set_lifetime(s, 0);
    life_touch(s);
}

void life_ready(struct supervisor *s)
{
    s->phase = PHASE_RUNNING;
    s->was_ready = true;
    evtimer_del(s->patience);
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"best_effort\":");
    describe_best_effort(s, &content);
    buffer_add_char(&content, '}');
    publish_event(s, "kernel_started", content.data);
    commands_settle(s, "restart", NULL);
    if (s->charter->setup.binding) /* a server's sessions share these pages */
        footprint_shed();
    requests_advance(s);
}

/* A death that nobody ordered is a crash, unless the meter knows better. */
static void explain(struct supervisor *s, int status, enum state state)
{
    struct ending *ending = &s->ending;
    bool out_of_memory = guest_take_events(s) & METER_MEMORY_KILLED;
    if (ending->cause == CAUSE_NONE && out_of_memory)
        *ending = (struct ending){CAUSE_MEMORY, .used = (double)guest_usage(s).peak_memory};
    else if (ending->cause == CAUSE_NONE)
        *ending = (struct ending){CAUSE_CRASH, .status = status};
    ending->state = state;
}

/* If no cell was running to be told, the next one is. */
static void break_the_news(struct supervisor *s)
{
    if (requests_abandon(s, &s->ending, false) || s->ending.cause == CAUSE_RESTART)
        return;
    free(s->news);
    s->news = ending_text(&s->ending, s->limits, s->best_effort);
    s->news_lost = s->ending.state == STATE_LOST;
}

void life_restored(struct supervisor *s, int status, enum state state)
{
    enum cause cause = s->ending.cause;
    bool expected = cause == CAUSE_TIME || cause == CAUSE_MEMORY;
    if (s->exiting || !s->checkpoints || (s->phase != PHASE_RUNNING && !expected))
        return;
    evtimer_del(s->patience);
    explain(s, status, state);
    s->phase = PHASE_RUNNING;
    break_the_news(s);
    guest_tell(s, "resume", BYTES("{}"));
    s->ending = (struct ending){0};
    requests_advance(s);
}

void life_link_closed(struct supervisor *s, const struct error *err)
{
    if (err && s->ending.cause == CAUSE_NONE)
        s->ending = (struct ending){CAUSE_PROTOCOL, .detail = *err};
    remove_jail(s, s->ending.cause == CAUSE_NONE ? KEEPER_REAP : KEEPER_KILL);
}

/* Everything that waits gets the reason; the next request tries again. */
static void fail_to_start(struct supervisor *s)
{
    s->phase = PHASE_DOWN;
    evtimer_del(s->patience);
    s->ending.state = STATE_LOST;
    AUTO_FREE char *text = ending_text(&s->ending, s->limits, s->best_effort);
    if (s->charter->setup.binding || supervisor_is_detached(s))
        log_error(s->charter->id, "%s", text);
    commands_settle(s, "restart", text);
    requests_abandon(s, &s->ending, true);
    if (s->exiting)
        finish(s);
}

static void on_jail_gone(struct supervisor *s, int status)
{
    bool was_ready = s->was_ready;
    s->was_ready = s->frozen = false;
    s->phase = PHASE_DOWN;
    explain(s, status, STATE_LOST);
    enum cause cause = s->ending.cause;
    if (!was_ready && cause != CAUSE_RESTART && !s->exiting) {
        AUTO_FREE char *words = guest_last_words(s);
        if (cause == CAUSE_CRASH) {
            s->ending.cause = CAUSE_START;
            error_set(&s->ending.detail, "%s", words);
        }
        fail_to_start(s);
        return;
    }
    AUTO_FREE char *content = xasprintf("{\"reason\":\"%s\"}", cause_name(cause));
    break_the_news(s);
    publish_event(s, "kernel_ended", content);

    bool expired = cause == CAUSE_IDLE || cause == CAUSE_LIFETIME;
    if (expired) {
        s->claimed = false; /* a new kernel gets new clocks */
        evtimer_del(s->lifetime_timer);
        evtimer_del(s->idle_timer);
    }
    if (expired && requests_working(s))
        life_claim(s);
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
    if (!report->failed && guest_attach(s, &report->ticket, fds, &report->error) == 0)
        return;
    s->ending = (struct ending){CAUSE_START, .detail = report->error};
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
        log_error(s->charter->id, "the session's keeper is gone, and its jail with it");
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

static void on_patience(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    if (s->phase == PHASE_STARTING) {
        s->ending = (struct ending){CAUSE_START};
        error_set(&s->ending.detail, "it was not ready after %s",
                  duration_text(START_PATIENCE).text);
    }
    remove_jail(s, KEEPER_KILL);
}

static void expire(struct supervisor *s, enum cause cause)
{
    if (s->phase == PHASE_DOWN && supervisor_is_detached(s))
        life_exit(s, cause);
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

void life_set_up(struct supervisor *s)
{
    s->phase = PHASE_STARTING;
    s->last_activity = clock_now();
    s->lifetime = s->limits->lifetime;
    s->patience = evtimer_new(s->loop, on_patience, s);
    s->idle_timer = evtimer_new(s->loop, on_idle, s);
    s->lifetime_timer = evtimer_new(s->loop, on_lifetime, s);
    timer_start(s->patience, START_PATIENCE);
    event_add(event_new(s->loop, s->keeper, EV_READ | EV_PERSIST, on_keeper, s), NULL);
}
