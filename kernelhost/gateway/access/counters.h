/* What each tenant has used since the server started. */
#pragma once

#include "base/buffer.h"

#define OUTCOME_COUNT 9
#define BUCKET_COUNT 12
#define STATUS_CLASSES 5

extern const char *const OUTCOMES[OUTCOME_COUNT];
extern const double BUCKET_BOUNDS[BUCKET_COUNT]; /* seconds */

struct histogram {
    uint64_t buckets[BUCKET_COUNT]; /* not cumulative */
    double sum;
};

struct counters {
    uint64_t requests[STATUS_CLASSES];
    uint64_t outcomes[OUTCOME_COUNT];
    struct histogram request_seconds, cell_seconds;
    double cpu_seconds;
    uint64_t sessions_created, uploaded, downloaded;
};

void count_request(struct counters *counters, unsigned status, double seconds);

/* `verdict` is an execute_reply's metadata.kernelhost. */
void count_cell(struct counters *counters, struct bytes verdict);
