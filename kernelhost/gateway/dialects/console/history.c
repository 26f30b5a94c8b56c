#include "kernelhost/gateway/dialects/console/history.h"

#include <math.h>

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/session.h"

#define STEP 30
#define SAMPLES (3600 / STEP)
#define PERCENTILE 0.95

struct totals {
    uint64_t refusals, buckets[BUCKET_COUNT];
};

struct history {
    struct gateway *gateway;
    struct event *timer;
    struct totals before;
    json_t *samples;
};

static void add_counters(struct totals *totals, const struct counters *counters)
{
    totals->refusals += counters->requests[3] + counters->requests[4]; /* 4xx and 5xx */
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        totals->buckets[i] += counters->request_seconds.buckets[i];
}

static struct totals totals_now(const struct gateway *gateway)
{
    struct totals totals = {0};
    const struct tenant *tenant;
    add_counters(&totals, &gateway->tenants->strangers);
    STAILQ_FOREACH(tenant, &gateway->tenants->all, next)
    add_counters(&totals, &tenant->counters);
    return totals;
}

/* The bound of the bucket that holds the percentile, or 0 with no request. */
static double latency_between(const struct totals *before, const struct totals *now)
{
    uint64_t count = 0, seen = 0;
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        count += now->buckets[i] - before->buckets[i];
    for (size_t i = 0; count && i < BUCKET_COUNT; i++) {
        seen += now->buckets[i] - before->buckets[i];
        if ((double)seen >= PERCENTILE * (double)count)
            return BUCKET_BOUNDS[isinf(BUCKET_BOUNDS[i]) ? i - 1 : i];
    }
    return 0;
}

static json_t *sample(const struct history *history, const struct totals *now)
{
    int running = 0, busy = 0;
    const struct gateway_session *session;
    LIST_FOREACH (session, &history->gateway->linked, linked) {
        running += session->tenant && !session->deleted;
        busy += session->tenant && session->state == SESSION_BUSY;
    }
    return json_pack("{si si sf sI}", "running", running, "busy", busy, "latency",
                     latency_between(&history->before, now), "refusals",
                     (json_int_t)(now->refusals - history->before.refusals));
}

static void on_step(UNUSED int fd, UNUSED short what, void *argument)
{
    struct history *history = argument;
    struct totals now = totals_now(history->gateway);
    json_array_append_new(history->samples, sample(history, &now));
    if (json_array_size(history->samples) == SAMPLES)
        json_array_remove(history->samples, 0);
    history->before = now;
}

struct history *history_start(struct gateway *gateway)
{
    struct history *history = xmalloc(sizeof *history);
    *history = (struct history){gateway, event_new(gateway->loop, -1, EV_PERSIST, on_step, history),
                                .samples = json_array()};
    event_add(history->timer, &(struct timeval){STEP});
    return history;
}

void history_stop(struct history *history)
{
    event_free(history->timer);
    json_decref(history->samples);
    free(history);
}

/* The last sample is the step that is under way. */
json_t *history_describe(const struct history *history)
{
    struct totals now = totals_now(history->gateway);
    json_t *samples = json_copy(history->samples);
    json_array_append_new(samples, sample(history, &now));
    return json_pack("{si so}", "step", STEP, "samples", samples);
}
