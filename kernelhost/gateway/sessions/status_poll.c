#include "kernelhost/gateway/sessions/status_poll.h"

#include "base/timer.h"

#define PATIENCE 2.0

struct survey {
    struct event *over; /* NULL once `done` has run */
    size_t waiting;
    void (*done)(void *context);
    void *context;
};

static void on_over(UNUSED int fd, UNUSED short what, void *argument)
{
    struct survey *survey = argument;
    event_free(TAKE(survey->over));
    survey->done(survey->context);
    if (!survey->waiting)
        free(survey);
}

static void on_answer(void *context, UNUSED const struct message *reply,
                      UNUSED const struct error *err)
{
    struct survey *survey = context;
    if (--survey->waiting)
        return;
    if (survey->over)
        on_over(-1, 0, survey);
    else
        free(survey);
}

struct survey *survey_new(struct gateway *gateway, void (*done)(void *context), void *context)
{
    struct survey *survey = xmalloc(sizeof *survey);
    *survey = (struct survey){evtimer_new(gateway->loop, on_over, survey), 0, done, context};
    evtimer_add(survey->over, &(struct timeval){0});
    return survey;
}

void survey_add(struct survey *survey, struct hosted *session)
{
    if (hosted_describe(session, on_answer, survey) && survey->waiting++ == 0)
        timer_start(survey->over, PATIENCE);
}
