#include "kernelhost/supervisor/expiry.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/timer.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/request.h"

void expiry_touch(struct supervisor *s)
{
    s->last_activity = clock_now();
    if (s->claimed && s->limits->idle_timeout)
        timer_start(s->idle_timer, s->limits->idle_timeout);
}

void expiry_set_lifetime(struct supervisor *s, double from_now)
{
    double wanted = clock_now() - s->born + from_now, most = s->limits->lifetime;
    s->lifetime = from_now > 0 && (most == 0 || wanted < most) ? wanted : most;
    if (s->lifetime)
        timer_start(s->lifetime_timer, s->born + s->lifetime - clock_now());
}

void expiry_claim(struct supervisor *s)
{
    if (s->claimed)
        return;
    s->claimed = true;
    s->born = clock_now();
    expiry_set_lifetime(s, 0);
    expiry_touch(s);
}

void expiry_reset(struct supervisor *s)
{
    s->claimed = false;
    evtimer_del(s->lifetime_timer);
    evtimer_del(s->idle_timer);
    if (requests_working(s))
        expiry_claim(s);
}

static void expire(struct supervisor *s, enum cause cause)
{
    if (s->life.phase == PHASE_DOWN)
        s->claimed = false;
    struct error busy;
    if (cause != CAUSE_IDLE || hibernation_rest(s, cause, REST_ALWAYS, NULL, &busy) < 0)
        lifecycle_retire(&s->life, &(struct stop_reason){cause, .limit = s->lifetime});
}

/* A command with no timeout may be a server, which would never let the session rest. */
static bool is_in_use(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->message->channel != CHANNEL_CONTROL &&
            (!message_is(request->message, "guest_command") ||
             scan_number(message_field(request->message, "timeout"), 0) > 0))
            return true;
    return false;
}

static void on_idle(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    if (is_in_use(s))
        timer_start(s->idle_timer, s->limits->idle_timeout);
    else
        expire(s, CAUSE_IDLE);
}

static void on_lifetime(UNUSED int fd, UNUSED short what, void *s)
{
    expire(s, CAUSE_LIFETIME);
}

void expiry_set_up(struct supervisor *s)
{
    s->last_activity = clock_now();
    s->lifetime = s->limits->lifetime;
    s->idle_timer = evtimer_new(s->loop, on_idle, s);
    s->lifetime_timer = evtimer_new(s->loop, on_lifetime, s);
}
