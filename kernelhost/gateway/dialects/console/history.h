/* The last hour of a server's load, for the console's charts. It is kept in memory alone. */
#pragma once

#include "kernelhost/gateway/sessions/context.h"

struct history *history_start(struct gateway *gateway);
void history_stop(struct history *history);

/* {step, samples: [{running, busy, latency, refusals}]}, oldest first. Times are seconds. */
json_t *history_describe(const struct history *history);
