/* getMetrics. No history is kept, so the answer is one sample, taken now. */
#include <math.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define SLACK_SECONDS 5 /* a range that ends "now" has ended by the time it arrives */

static json_int_t count_of(struct bytes usage, const char *key)
{
    return (json_int_t)scan_number(scan_get(usage, key), 0);
}

/* The CPU's share is since the last sample, or else since the start. */
static json_t *sample(struct live_sandbox *live, struct bytes usage)
{
    const struct quota *quota = &live->session->record.limits.quota;
    double now = clock_wall(), cpus = MAX(ceil(quota->cpus), 1);
    double cpu_seconds = scan_number(scan_get(usage, "cpu_seconds"), 0);
    double share = (cpu_seconds - live->cpu_seconds) / MAX(now - live->sampled, 1e-3) / cpus;
    live->sampled = now;
    live->cpu_seconds = cpu_seconds;
    return json_pack("{ss sI sI sf sI sI si sI sI}", "timestamp", timestamp_of(now).text,
                     "timestampUnix", (json_int_t)now, "cpuCount", (json_int_t)cpus, "cpuUsedPct",
                     100 * MIN(MAX(share, 0), 1), "memUsed", count_of(usage, "memory"), "memTotal",
                     (json_int_t)quota->memory, "memCache", 0, "diskUsed", count_of(usage, "disk"),
                     "diskTotal", (json_int_t)quota->disk);
}

static void on_described(void *context, const struct message *reply, const struct error *err)
{
    struct request *request = context;
    struct gateway_session *sandbox = sandbox_named(request);
    struct live_sandbox *live =
        sandbox && !err ? sandbox_live(request->dialect_state, sandbox) : NULL;
    if (sandbox)
        request_reply_json(
            request, 200,
            json_pack("[o*]", live ? sample(live, message_field(reply, "usage")) : NULL));
}

void sandboxes_get_metrics(struct request *request)
{
    const char *start = request_query(request, "start"), *end = request_query(request, "end");
    bool covers_now = (!start || strtod(start, NULL) <= clock_wall()) &&
                      (!end || strtod(end, NULL) + SLACK_SECONDS >= clock_wall());
    struct gateway_session *sandbox = sandbox_named(request);
    struct error err;
    if (sandbox && !(covers_now && session_is_running(sandbox)))
        request_reply_json(request, 200, json_array());
    else if (sandbox && session_ask(sandbox, CHANNEL_HOST, "describe", BYTES("{}"), on_described,
                                    request, &err) < 0)
        request_fail(request, &err);
}
