/* The session's state machine, against a stand-in for the keeper and the jail. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "kernelhost/supervisor/lifecycle.h"

static const char *const NAMES[] = {
    [DO_START_JAIL] = "start",         [DO_KILL_JAIL] = "kill",
    [DO_REAP_JAIL] = "reap",           [DO_ASK_TO_EXIT] = "ask-to-exit",
    [DO_ASK_TO_ROLL_BACK] = "abandon", [DO_ANNOUNCE_READY] = "ready",
    [DO_ANNOUNCE_RESCUE] = "rescued",  [DO_ANNOUNCE_END] = "ended",
    [DO_ANNOUNCE_FAILURE] = "failed",  [DO_FINISH] = "finish",
};

struct world {
    struct lifecycle life;
    bool facts[FACT_CAN_ROLL_BACK + 1];
    char done[256];          /* the actions since the last look */
    struct stop_reason told; /* at the last announcement */
    double deadline;
    bool jail, removing, finished;
};

static const struct stop_reason CRASH = {CAUSE_CRASH, STATE_LOST, .status = 139};
static const struct stop_reason UNDONE = {CAUSE_CRASH, STATE_ROLLED_BACK, .status = 137};
static const struct error BROKEN = {ERROR_FAILED, 0, "broken"};

static void act(void *context, enum lifecycle_action action)
{
    struct world *world = context;
    assert_false(world->finished);
    if (action == DO_START_JAIL)
        assert_false(world->jail);
    else if (action <= DO_ANNOUNCE_RESCUE)
        assert_true(world->jail && !world->removing);
    world->jail |= action == DO_START_JAIL;
    world->jail &= action != DO_ANNOUNCE_FAILURE;
    world->removing |= action == DO_KILL_JAIL || action == DO_REAP_JAIL;
    world->finished = action == DO_FINISH;
    if (action >= DO_ANNOUNCE_RESCUE)
        world->told = world->life.reason;
    size_t size = strlen(world->done);
    snprintf(world->done + size, sizeof world->done - size, "%s%s", size ? " " : "", NAMES[action]);
}

static bool holds(void *world, enum lifecycle_fact fact)
{
    return ((struct world *)world)->facts[fact];
}

static void set_deadline(void *world, double seconds)
{
    ((struct world *)world)->deadline = seconds;
}

static struct lifecycle *begin(struct world *world, bool ends_on_expiry, bool ready)
{
    *world = (struct world){.jail = true};
    lifecycle_begin(&world->life, (struct lifecycle_owner){act, holds, set_deadline, world},
                    ends_on_expiry);
    if (ready)
        lifecycle_ready(&world->life);
    *world->done = '\0';
    return &world->life;
}

static void jail_goes(struct world *world)
{
    world->jail = world->removing = false;
    lifecycle_jail_gone(&world->life, &CRASH);
}

TEST(after_a_crash_the_next_request_starts_a_jail)
{
    struct world world;
    struct lifecycle *life = begin(&world, true, true);
    lifecycle_link_closed(life, NULL);
    assert_false(lifecycle_wake(life));
    jail_goes(&world);
    assert_int_equal(world.told.status, 139);
    assert_false(lifecycle_wake(life));
    lifecycle_ready(life);
    assert_true(lifecycle_wake(life));
    assert_string_equal(world.done, "reap ended start ready");
}

TEST(a_kernel_that_does_not_exit_when_asked_is_killed_and_replaced)
{
    struct world world;
    struct lifecycle *life = begin(&world, true, true);
    world.facts[FACT_EXIT_HELPS] = true;
    lifecycle_restart(life);
    lifecycle_retire(life, &(struct stop_reason){CAUSE_IDLE});
    lifecycle_timed_out(life);
    jail_goes(&world);
    assert_string_equal(world.done, "ask-to-exit kill ended start");
    assert_int_equal(world.told.cause, CAUSE_RESTART);
}

TEST(a_rescue_keeps_the_cause_and_learns_the_fate_of_the_variables)
{
    struct world world;
    struct lifecycle *life = begin(&world, true, true);
    world.facts[FACT_CAN_ROLL_BACK] = true;
    lifecycle_kill(life, &(struct stop_reason){CAUSE_TIME});
    lifecycle_restored(life, &UNDONE);
    assert_true(world.told.cause == CAUSE_TIME && world.told.state == STATE_ROLLED_BACK);

    /* Going back would free no disk, and the jail cannot talk its way out. */
    lifecycle_kill(life, &(struct stop_reason){CAUSE_DISK});
    lifecycle_restored(life, &UNDONE);
    jail_goes(&world);
    assert_true(world.told.cause == CAUSE_DISK && world.told.state == STATE_LOST);
    assert_string_equal(world.done, "abandon rescued kill ended");
}

TEST(a_death_before_ready_is_a_failure_to_start_and_is_not_retried_unasked)
{
    struct world world;
    lifecycle_link_closed(begin(&world, true, false), NULL);
    jail_goes(&world);
    assert_string_equal(world.done, "reap failed");
    assert_int_equal(world.told.cause, CAUSE_START);
}

TEST(expiry_ends_a_detached_session_unless_work_has_come)
{
    for (int variant = 0; variant < 4; variant++) {
        struct world world;
        struct lifecycle *life = begin(&world, variant & 1, true);
        lifecycle_retire(life, &(struct stop_reason){CAUSE_IDLE});
        world.facts[FACT_WORK_WAITS] = variant & 2;
        jail_goes(&world);
        assert_string_equal(world.done, variant == 1 ? "kill ended finish" : "kill ended");
    }
}

TEST(a_keeper_that_does_not_answer_ends_the_session_with_that_cause)
{
    struct world world;
    struct lifecycle *life = begin(&world, true, true);
    lifecycle_exit(life, CAUSE_STOP);
    lifecycle_timed_out(life);
    assert_string_equal(world.done, "kill finish");
    assert_int_equal(world.told.cause, CAUSE_HOST);
}

/* Does nothing if the event cannot happen now. */
static void happen(struct world *world, unsigned event)
{
    static const enum cause CAUSES[] = {CAUSE_TIME, CAUSE_DISK, CAUSE_IDLE, CAUSE_EXIT};
    struct lifecycle *life = &world->life;
    bool linked = world->jail && !world->removing;
    if (event < 2)
        lifecycle_kill(life, &(struct stop_reason){CAUSES[event]});
    else if (event < 4)
        lifecycle_retire(life, &(struct stop_reason){CAUSES[event]});
    else if (event == 4)
        lifecycle_wake(life);
    else if (event == 5)
        lifecycle_restart(life);
    else if (event == 6)
        lifecycle_exit(life, CAUSE_STOP);
    else if (event == 7 && world->deadline)
        lifecycle_timed_out(life);
    else if (event == 8 && linked)
        lifecycle_ready(life);
    else if (event == 9 && linked)
        lifecycle_restored(life, &UNDONE);
    else if (event == 10 && linked)
        lifecycle_link_closed(life, &BROKEN);
    else if (event == 11)
        lifecycle_start_failed(life, &BROKEN, false);
    else if (event == 12 && world->removing)
        jail_goes(world);
}

/* `act` checks that there are never two jails, and that nothing follows the end. */
TEST(in_any_order_no_wait_lacks_a_deadline_and_the_session_can_end)
{
    enum {
        EVENTS = 13,
        STEPS = 4
    };
    for (unsigned path = 0; path < 16 * EVENTS * EVENTS * EVENTS * EVENTS; path++) {
        struct world world;
        struct lifecycle *life = begin(&world, true, path & 8);
        for (unsigned fact = 0; fact < COUNT_OF(world.facts); fact++)
            world.facts[fact] = path >> fact & 1;
        for (unsigned step = 0, rest = path / 16; step < STEPS && !world.finished; step++) {
            happen(&world, rest % EVENTS);
            rest /= EVENTS;
            assert_int_equal(!world.deadline,
                             life->phase == PHASE_RUNNING || life->phase == PHASE_DOWN);
        }
        if (!world.finished)
            lifecycle_exit(life, CAUSE_STOP);
        if (life->phase == PHASE_LEAVING)
            lifecycle_timed_out(life);
        if (!world.finished)
            jail_goes(&world);
        assert_true(world.finished);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_crash_the_next_request_starts_a_jail),
        cmocka_unit_test(a_kernel_that_does_not_exit_when_asked_is_killed_and_replaced),
        cmocka_unit_test(a_rescue_keeps_the_cause_and_learns_the_fate_of_the_variables),
        cmocka_unit_test(a_death_before_ready_is_a_failure_to_start_and_is_not_retried_unasked),
        cmocka_unit_test(expiry_ends_a_detached_session_unless_work_has_come),
        cmocka_unit_test(a_keeper_that_does_not_answer_ends_the_session_with_that_cause),
        cmocka_unit_test(in_any_order_no_wait_lacks_a_deadline_and_the_session_can_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
