#include "kernelhost/gateway/sessions/status_poll.h"

#include "base/timer.h"
#include "kernelhost/gateway/sessions/internal.h"

#define TIMEOUT 2.0

struct status_poll {
    struct event *over; /* NULL once `done` has run */
    size_t waiting;
    void (*done)(void *context);
    void *context;
};

static void on_over(UNUSED int fd, UNUSED short what, void *argument)
{
    struct status_poll *poll = argument;
    event_free(TAKE(poll->over));
    poll->done(poll->context);
    if (!poll->waiting)
        free(poll);
}

static void count_answer(void *context)
{
    struct status_poll *poll = context;
    if (--poll->waiting)
        return;
    if (poll->over)
        on_over(-1, 0, poll);
    else
        free(poll);
}

static void on_described(void *poll, UNUSED const struct message *reply,
                         UNUSED const struct error *err)
{
    count_answer(poll);
}

struct status_poll *status_poll_new(struct gateway *gateway, void (*done)(void *context),
                                    void *context)
{
    struct status_poll *poll = xmalloc(sizeof *poll);
    *poll = (struct status_poll){evtimer_new(gateway->loop, on_over, poll), 0, done, context};
    evtimer_add(poll->over, &(struct timeval){0});
    return poll;
}

void status_poll_add(struct status_poll *poll, struct gateway_session *session)
{
    if (poll->waiting == 0)
        timer_start(poll->over, TIMEOUT);
    poll->waiting += 1 + session_describe(session, on_described, poll);
    usage_measure(session, count_answer, poll);
}
