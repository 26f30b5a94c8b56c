#include "kernelhost/supervisor/lifecycle.h"

#include "base/units.h"

#define START_TIMEOUT 120.0
#define EXIT_TIMEOUT 1.5 /* Jupyter sends SIGTERM 2.5 s after its shutdown_request */
#define RESCUE_TIMEOUT 3.0
#define KEEPER_TIMEOUT 30.0

static void act(struct lifecycle *life, enum lifecycle_action action)
{
    life->owner.act(life->owner.context, action);
}

static bool holds(const struct lifecycle *life, enum lifecycle_fact fact)
{
    return life->owner.holds(life->owner.context, fact);
}

static void enter(struct lifecycle *life, enum phase phase, double timeout)
{
    life->phase = phase;
    life->owner.set_deadline(life->owner.context, timeout);
}

static bool is_expiry(enum cause cause)
{
    return cause == CAUSE_IDLE || cause == CAUSE_REST || cause == CAUSE_LIFETIME;
}

static bool allows_rescue(enum cause cause)
{
    return cause == CAUSE_TIME || cause == CAUSE_MEMORY || cause == CAUSE_CANCEL ||
           cause == CAUSE_UNEXPECTED;
}

void lifecycle_begin(struct lifecycle *life, struct lifecycle_owner owner, bool ends_on_expiry)
{
    *life = (struct lifecycle){owner, ends_on_expiry};
    enter(life, PHASE_STARTING, START_TIMEOUT);
}

static void start(struct lifecycle *life)
{
    life->reason = (struct stop_reason){0};
    enter(life, PHASE_STARTING, START_TIMEOUT);
    act(life, DO_START_JAIL);
}

/* A keeper that is still building the jail finishes that first. */
static void remove_jail(struct lifecycle *life, enum lifecycle_action how)
{
    enter(life, PHASE_KILLING, KEEPER_TIMEOUT + (life->was_ready ? 0 : START_TIMEOUT));
    act(life, how);
}

static void leave(struct lifecycle *life, const struct stop_reason *reason)
{
    life->reason = *reason;
    if (life->phase == PHASE_RUNNING && holds(life, FACT_EXIT_HELPS)) {
        enter(life, PHASE_LEAVING, EXIT_TIMEOUT);
        act(life, DO_ASK_TO_EXIT);
    } else if (life->phase != PHASE_KILLING) {
        remove_jail(life, DO_KILL_JAIL);
    }
}

bool lifecycle_wake(struct lifecycle *life)
{
    if (life->phase == PHASE_DOWN && !life->exiting)
        start(life);
    return life->phase == PHASE_RUNNING;
}

void lifecycle_restart(struct lifecycle *life)
{
    if (life->exiting)
        return;
    if (life->phase == PHASE_DOWN)
        start(life);
    else
        leave(life, &(struct stop_reason){CAUSE_RESTART});
}

void lifecycle_exit(struct lifecycle *life, enum cause cause)
{
    if (life->exiting)
        return;
    life->exiting = true;
    if (life->phase == PHASE_DOWN)
        act(life, DO_FINISH);
    else
        leave(life, &(struct stop_reason){cause});
}

void lifecycle_retire(struct lifecycle *life, const struct stop_reason *reason)
{
    if (life->phase != PHASE_DOWN && !life->exiting && life->reason.cause != CAUSE_RESTART)
        leave(life, reason);
    else if (life->phase == PHASE_DOWN && life->ends_on_expiry && is_expiry(reason->cause))
        lifecycle_exit(life, reason->cause);
}

void lifecycle_kill(struct lifecycle *life, const struct stop_reason *reason)
{
    if (life->phase != PHASE_RUNNING && life->phase != PHASE_STARTING)
        return;
    life->reason = *reason;
    if (life->phase == PHASE_RUNNING && allows_rescue(reason->cause) &&
        holds(life, FACT_CAN_ROLL_BACK)) {
        enter(life, PHASE_LEAVING, RESCUE_TIMEOUT);
        act(life, DO_ASK_TO_ROLL_BACK);
    } else {
        remove_jail(life, DO_KILL_JAIL);
    }
}

void lifecycle_ready(struct lifecycle *life)
{
    if (life->phase != PHASE_STARTING)
        return;
    life->was_ready = true;
    enter(life, PHASE_RUNNING, 0);
    act(life, DO_ANNOUNCE_READY);
}

/* Everything that waits gets the reason; the next request tries again. */
static void fail_to_start(struct lifecycle *life)
{
    life->reason.state = STATE_LOST;
    enter(life, PHASE_DOWN, 0);
    act(life, DO_ANNOUNCE_FAILURE);
}

void lifecycle_start_failed(struct lifecycle *life, const struct error *err, bool jail_exists)
{
    if (life->phase != PHASE_STARTING)
        return;
    life->reason = (struct stop_reason){CAUSE_START, .detail = *err};
    if (jail_exists)
        remove_jail(life, DO_KILL_JAIL);
    else
        fail_to_start(life);
}

static void explain(struct lifecycle *life, const struct stop_reason *death)
{
    if (life->reason.cause == CAUSE_NONE)
        life->reason = *death;
    life->reason.state = death->state;
}

void lifecycle_restored(struct lifecycle *life, const struct stop_reason *death)
{
    bool asked = life->phase == PHASE_LEAVING && allows_rescue(life->reason.cause);
    if (life->exiting || (life->phase != PHASE_RUNNING && !asked))
        return;
    explain(life, death);
    enter(life, PHASE_RUNNING, 0);
    act(life, DO_ANNOUNCE_RESCUE);
    life->reason = (struct stop_reason){0};
}

void lifecycle_link_closed(struct lifecycle *life, const struct error *err)
{
    if (err && life->reason.cause == CAUSE_NONE)
        life->reason = (struct stop_reason){CAUSE_PROTOCOL, .detail = *err};
    remove_jail(life, life->reason.cause == CAUSE_NONE ? DO_REAP_JAIL : DO_KILL_JAIL);
}

void lifecycle_jail_gone(struct lifecycle *life, const struct stop_reason *death)
{
    bool was_ready = life->was_ready;
    life->was_ready = false;
    explain(life, death);
    enum cause cause = life->reason.cause;
    if (!was_ready && cause != CAUSE_RESTART && !life->exiting) {
        life->reason.cause = cause == CAUSE_CRASH ? CAUSE_START : cause;
        fail_to_start(life);
        return;
    }
    enter(life, PHASE_DOWN, 0);
    act(life, DO_ANNOUNCE_END);
    life->exiting |= life->ends_on_expiry && is_expiry(cause) && !holds(life, FACT_WORK_WAITS);
    if (life->exiting)
        act(life, DO_FINISH);
    else if (cause == CAUSE_RESTART)
        start(life);
}

void lifecycle_keeper_lost(struct lifecycle *life, const char *how)
{
    life->exiting = true;
    life->reason = (struct stop_reason){CAUSE_HOST, STATE_LOST};
    error_set(&life->reason.detail, "the process that keeps its jail %s", how);
    enter(life, PHASE_DOWN, 0);
    act(life, DO_FINISH);
}

void lifecycle_timed_out(struct lifecycle *life)
{
    if (life->phase == PHASE_STARTING) {
        struct error late;
        error_set(&late, "it was not ready after %s", duration_text(START_TIMEOUT).text);
        lifecycle_start_failed(life, &late, true);
    } else if (life->phase == PHASE_LEAVING) {
        remove_jail(life, DO_KILL_JAIL);
    } else if (life->phase == PHASE_KILLING) {
        lifecycle_keeper_lost(life, "does not answer");
    }
}
