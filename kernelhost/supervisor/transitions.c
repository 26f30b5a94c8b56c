#include "kernelhost/supervisor/transitions.h"

#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/expiry.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/host_commands.h"
#include "kernelhost/supervisor/jail_notices.h"
#include "kernelhost/supervisor/keeper_link.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/requests.h"

static void start_jail(struct supervisor *s)
{
    s->execution_count = 0;
    s->jail_is_full = jail_link_needs_full_jail(s);
    keeper_link_ask(s, s->jail_is_full ? KEEPER_START_FULL : KEEPER_START);
}

static void kill_jail(struct supervisor *s)
{
    jail_link_detach(s);
    keeper_link_ask(s, KEEPER_KILL);
}

static void reap_jail(struct supervisor *s)
{
    jail_link_detach(s);
    keeper_link_ask(s, KEEPER_REAP);
}

static void ask_to_exit(struct supervisor *s)
{
    AUTO_MESSAGE struct message *request = message_make(
        CHANNEL_CONTROL, "shutdown_request", s->kernel_session, NULL, BYTES("{\"restart\":false}"));
    link_send(s->link, request);
}

static void ask_to_roll_back(struct supervisor *s)
{
    jail_link_tell(s, "abandon", BYTES("{}"));
}

static void announce_ready(struct supervisor *s)
{
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"best_effort\":");
    describe_best_effort(s, &content);
    buffer_add_char(&content, '}');
    publish_event(s, "kernel_started", content.data);
    commands_settle(s, "restart", NULL);
}

/* If no cell was running to be told, the next one is. */
static void tell_user(struct supervisor *s)
{
    const struct stop_reason *reason = &s->life.reason;
    if (requests_abandon(s, reason, false) || reason->cause == CAUSE_RESTART)
        return;
    free(s->pending_notice);
    s->pending_notice = stop_reason_text(reason, s->limits, s->best_effort);
    s->pending_loss = reason->state == STATE_LOST;
}

static void announce_rescue(struct supervisor *s)
{
    message_queue_free(&s->deferred);
    tell_user(s);
    jail_link_tell(s, "resume", BYTES("{}"));
}

static void announce_end(struct supervisor *s)
{
    enum cause cause = s->life.reason.cause;
    AUTO_BUFFER struct buffer content = {0};
    buffer_printf(&content, "{\"reason\":\"%s\",\"usage\":", cause_name(cause));
    describe_usage(s, &content);
    buffer_add_text(&content, s->snapshots->replacing ? ",\"to_load\":true}" : "}");
    hibernation_jail_ended(s);
    tell_user(s);
    publish_event(s, "kernel_ended", content.data);
    if (cause == CAUSE_IDLE || cause == CAUSE_REST || cause == CAUSE_LIFETIME)
        expiry_reset(s);
}

static void announce_failure(struct supervisor *s)
{
    AUTO_FREE char *text = stop_reason_text(&s->life.reason, s->limits, s->best_effort);
    if (s->config->setup.binding || supervisor_is_detached(s))
        log_error(s->config->id, "%s", text);
    commands_settle(s, "restart", text);
    if (requests_abandon(s, &s->life.reason, true) && s->config->lacks_folders)
        lifecycle_exit(&s->life, CAUSE_STOP);
}

static void finish(struct supervisor *s)
{
    const struct stop_reason stopped = {CAUSE_STOP, STATE_LOST};
    const struct stop_reason *reason =
        s->life.reason.cause == CAUSE_HOST ? &s->life.reason : &stopped;
    AUTO_FREE char *text = stop_reason_text(reason, s->limits, s->best_effort);
    if (reason->cause == CAUSE_HOST) {
        log_error(s->config->id, "%s", text);
        s->exit_status = ERROR_FAILED;
    }
    commands_settle(s, "restart", text);
    commands_settle(s, "freeze", text);
    commands_settle(s, "hibernate", text);
    requests_abandon(s, reason, true);
    output_limit_flush(&s->stray);
    publish_flush(s);
    event_base_loopbreak(s->loop);
}

static void act(void *s, enum lifecycle_action action)
{
    static void (*const ACTIONS[])(struct supervisor * s) = {
        [DO_START_JAIL] = start_jail,
        [DO_KILL_JAIL] = kill_jail,
        [DO_REAP_JAIL] = reap_jail,
        [DO_ASK_TO_EXIT] = ask_to_exit,
        [DO_ASK_TO_ROLL_BACK] = ask_to_roll_back,
        [DO_ANNOUNCE_READY] = announce_ready,
        [DO_ANNOUNCE_RESCUE] = announce_rescue,
        [DO_ANNOUNCE_END] = announce_end,
        [DO_ANNOUNCE_FAILURE] = announce_failure,
        [DO_FINISH] = finish,
    };
    ACTIONS[action](s);
    requests_advance(s);
}

static bool holds(void *context, enum lifecycle_fact fact)
{
    const struct supervisor *s = context;
    if (fact == FACT_WORK_WAITS)
        return requests_working(s);
    if (fact == FACT_CAN_ROLL_BACK)
        return s->checkpoints;
    return s->execution_count && !s->disposable && !s->frozen && !requests_in_hand(s) &&
           !hibernation_has_all(s);
}

static void set_deadline(void *context, double seconds)
{
    struct supervisor *s = context;
    if (seconds)
        timer_start(s->deadline, seconds);
    else
        evtimer_del(s->deadline);
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *s)
{
    lifecycle_timed_out(&((struct supervisor *)s)->life);
}

static void on_started(struct supervisor *s, struct keeper_report *report, struct descriptors *fds)
{
    if (s->life.phase != PHASE_STARTING)
        return; /* a kill is already on its way */
    if (report->failed || jail_link_attach(s, &report->ticket, fds, &report->error) < 0)
        lifecycle_start_failed(&s->life, &report->error, !report->failed);
    else
        describe_to_jail(s);
    if (s->link)
        hibernation_jail_started(s, take_fd(&fds->fds[STARTED_SNAPSHOTS]));
}

static void on_jail_gone(struct supervisor *s, int status)
{
    struct stop_reason death = jail_notices_explain_death(s, status, STATE_LOST);
    if (!s->life.was_ready && death.cause == CAUSE_CRASH)
        jail_link_quote(s, jail_link_last_words(s), &death.detail);
    s->frozen = false;
    lifecycle_jail_gone(&s->life, &death);
}

static void on_report(int socket, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    struct keeper_report report;
    AUTO(descriptors_close) struct descriptors fds = {0};
    if (packet_receive(socket, &report, sizeof report, &fds) != sizeof report) {
        lifecycle_keeper_lost(&s->life, "was killed");
    } else if (report.request == KEEPER_START || report.request == KEEPER_START_FULL) {
        on_started(s, &report, &fds);
    } else if (report.request == KEEPER_KILL || report.request == KEEPER_REAP) {
        on_jail_gone(s, report.status);
    } else if (report.request == KEEPER_COUNT_DELETED) {
        if (s->meter)
            meter_set_deleted(s->meter, report.deleted);
    } else {
        s->frozen &= !report.failed;
        commands_settle(s, "freeze", report.failed ? report.error.text : NULL);
    }
}

void transitions_set_up(struct supervisor *s)
{
    s->jail_handlers = &JAIL_HANDLERS;
    s->deadline = evtimer_new(s->loop, on_deadline, s);
    lifecycle_begin(&s->life, (struct lifecycle_owner){act, holds, set_deadline, s},
                    supervisor_is_detached(s));
    event_add(event_new(s->loop, s->config->keeper, EV_READ | EV_PERSIST, on_report, s), NULL);
}
