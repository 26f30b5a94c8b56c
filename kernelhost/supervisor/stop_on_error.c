#include "kernelhost/supervisor/stop_on_error.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/timer.h"

/* A pause this long in the arrival of cells means that a Run All has all arrived. */
#define SETTLE 0.015
#define MAX_SETTLING 1.0

bool stop_on_error_applies(const struct request *request)
{
    return requests_is_heard(request) && !request->cancelled &&
           scan_bool(message_field(request->message, "stop_on_error"), true);
}

void stop_on_error_mark(struct request *request)
{
    request->failing = true;
    for (struct request *later = request; (later = TAILQ_NEXT(later, entry));)
        if (later->cell && later->stage != STAGE_SENT && bytes_equal(later->lane, request->lane))
            later->doomed = stop_on_error_applies(later);
}

static bool shows_failure(const struct message *message)
{
    return message_is(message, "error") || (message_is(message, "execute_reply") &&
                                            !scan_equals(message_field(message, "status"), "ok"));
}

bool stop_on_error_defers(struct supervisor *s, const struct message *message)
{
    if (!shows_failure(message) || clock_now() - s->last_arrival >= SETTLE)
        return false;
    struct request *request = requests_find(s, message->parent_id);
    if (!request || !stop_on_error_applies(request) || request->settled)
        return false;
    request->settled = true;
    s->settling_since = clock_now();
    timer_start(s->settle_timer, SETTLE);
    return true;
}

bool stop_on_error_still_settling(struct supervisor *s)
{
    double left = s->last_arrival + SETTLE - clock_now();
    if (left <= 0 || clock_now() - s->settling_since >= MAX_SETTLING)
        return false;
    timer_start(s->settle_timer, left);
    return true;
}
