#include "kernelhost/gateway/access/counters.h"

#include <math.h>

#include "base/json_view.h"

const char *const OUTCOMES[OUTCOME_COUNT] = {
    "ok",   "error",  "timeout",        "out_of_memory", "interrupted",
    "died", "denied", "needs_approval", "aborted",
};

const double BUCKET_BOUNDS[BUCKET_COUNT] = {0.001, 0.0025, 0.01, 0.025, 0.1, 0.25,
                                            1,     2.5,    10,   60,    300, INFINITY};

static void observe(struct histogram *histogram, double seconds)
{
    size_t i = 0;
    while (seconds > BUCKET_BOUNDS[i])
        i++;
    histogram->buckets[i]++;
    histogram->sum += seconds;
}

void count_request(struct counters *counters, unsigned status, double seconds)
{
    counters->requests[(status / 100 - 1) % STATUS_CLASSES]++;
    observe(&counters->request_seconds, seconds);
}

void count_cell(struct counters *counters, struct bytes verdict)
{
    struct bytes status = scan_get(verdict, "status"), usage = scan_get(verdict, "usage");
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        counters->outcomes[i] += scan_equals(status, OUTCOMES[i]);
    observe(&counters->cell_seconds, scan_number(scan_get(usage, "wall_ms"), 0) / 1e3);
}
