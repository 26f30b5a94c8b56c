/* The tenants' counters in Prometheus's text format. */
#include <inttypes.h>
#include <math.h>

#include "base/json_view.h"
#include "base/version.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/status_poll.h"
#include "kernelhost/gateway/sessions/warm_pool.h"

/* One tenant's part of one family. Tenants' names need no escaping. */
struct series {
    struct buffer *out;
    const char *name;
    const struct tenant *tenant;
    const struct gateway *gateway;
};

static void labelled(const struct series *series, const char *suffix, const char *label,
                     const char *text, double value)
{
    buffer_printf(series->out, "kernelhost_%s%s{tenant=\"%s\"", series->name, suffix,
                  series->tenant->name);
    if (label)
        buffer_printf(series->out, ",%s=\"%s\"", label, text);
    buffer_printf(series->out, "} %.15g\n", value);
}

static void sample(const struct series *series, double value)
{
    labelled(series, "", NULL, NULL, value);
}

static void spread(const struct series *series, const struct histogram *histogram)
{
    double count = 0;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        AUTO_FREE char *bound =
            isinf(BUCKET_BOUNDS[i]) ? xstrdup("+Inf") : xasprintf("%g", BUCKET_BOUNDS[i]);
        count += (double)histogram->buckets[i];
        labelled(series, "_bucket", "le", bound, count);
    }
    labelled(series, "_sum", NULL, NULL, histogram->sum);
    labelled(series, "_count", NULL, NULL, count);
}

static void sessions(const struct series *series)
{
    double counts[SESSION_BUSY + 1] = {0};
    const struct gateway_session *session;
    counts[SESSION_ENDED] = (double)series->tenant->session_count;
    LIST_FOREACH (session, &series->gateway->linked, linked) {
        if (session->tenant == series->tenant && !session->deleted) {
            counts[SESSION_ENDED]--;
            counts[session->state]++;
        }
    }
    for (enum session_status state = 0; state <= SESSION_BUSY; state++)
        labelled(series, "", "status",
                 session_status_name(&(struct gateway_session){.state = state}), counts[state]);
}

static void used(const struct series *series, const char *resource)
{
    double sum = 0;
    const struct gateway_session *session;
    LIST_FOREACH (session, &series->gateway->linked, linked)
        if (session->tenant == series->tenant)
            sum += scan_number(
                scan_get(scan_get(bytes_of(session->description), "usage"), resource), 0);
    sample(series, sum);
}

static void memory_used(const struct series *series)
{
    used(series, "memory");
}

static void disk_used(const struct series *series)
{
    used(series, "disk");
}

static void memory_reserved(const struct series *series)
{
    sample(series, (double)series->tenant->usage.memory);
}

static void sessions_created(const struct series *series)
{
    sample(series, (double)series->tenant->counters.sessions_created);
}

static void executions(const struct series *series)
{
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        labelled(series, "", "status", OUTCOMES[i], (double)series->tenant->counters.outcomes[i]);
}

static void execution_seconds(const struct series *series)
{
    spread(series, &series->tenant->counters.cell_seconds);
}

static void cpu_seconds(const struct series *series)
{
    sample(series, series->tenant->counters.cpu_seconds);
}

static void file_bytes(const struct series *series)
{
    labelled(series, "", "direction", "upload", (double)series->tenant->counters.uploaded);
    labelled(series, "", "direction", "download", (double)series->tenant->counters.downloaded);
}

static void requests(const struct series *series)
{
    for (size_t i = 0; i < STATUS_CLASSES; i++)
        labelled(series, "", "code", (char[]){(char)('1' + i), 'x', 'x', '\0'},
                 (double)series->tenant->counters.requests[i]);
}

static void request_seconds(const struct series *series)
{
    spread(series, &series->tenant->counters.request_seconds);
}

static const struct family {
    const char *name, *type;
    void (*render)(const struct series *series);
    const char *help;
} FAMILIES[] = {
    {"sessions", "gauge", sessions, "Sessions by status."},
    {"sessions_created_total", "counter", sessions_created, "Sessions created."},
    {"memory_bytes", "gauge", memory_used, "Memory that running sessions use."},
    {"memory_reserved_bytes", "gauge", memory_reserved, "The sum of their memory limits."},
    {"disk_bytes", "gauge", disk_used, "Disk space that running sessions use."},
    {"executions_total", "counter", executions, "Cells by outcome, from every kind of client."},
    {"execution_seconds", "histogram", execution_seconds, "Wall time of cells."},
    {"execution_cpu_seconds_total", "counter", cpu_seconds,
     "CPU time of sessions, between cells too."},
    {"file_bytes_total", "counter", file_bytes, "Bytes of files transferred."},
    {"http_requests_total", "counter", requests, "Requests by class of status."},
    {"http_request_seconds", "histogram", request_seconds, "Time until a reply began."},
};

static void introduce(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP kernelhost_%s %s\n# TYPE kernelhost_%s %s\n", name, help, name,
                  type);
}

static void render_server(struct buffer *out, const struct gateway *gateway,
                          const struct readiness *readiness)
{
    introduce(out, "ready", "gauge", "Whether a session could start, as /readyz says.");
    buffer_printf(out, "kernelhost_ready %d\n", !readiness->reason);
    introduce(out, "state_free_bytes", "gauge", "Free space for the state directory.");
    buffer_printf(out, "kernelhost_state_free_bytes %" PRIu64 "\n", readiness->free_disk);
    introduce(out, "start_time_seconds", "gauge", "When the server started.");
    buffer_printf(out, "kernelhost_start_time_seconds{version=\"" KERNELHOST_VERSION "\"} %.3f\n",
                  gateway->started);
    introduce(out, "sessions_ready", "gauge", "Unused sessions that are ready to be given out.");
    buffer_printf(out, "kernelhost_sessions_ready %zu\n", warm_pool_ready(gateway->stock));
    introduce(out, "http_anonymous_refusals_total", "counter", "Refusals that had no valid token.");
    const uint64_t *counts = gateway->tenants->strangers.requests;
    buffer_printf(out, "kernelhost_http_anonymous_refusals_total %" PRIu64 "\n",
                  counts[3] + counts[4]);
}

static void render(struct request *request, const struct readiness *readiness)
{
    const struct gateway *gateway = request->gateway;
    const struct token *token = request->token;
    struct buffer out = {0};
    if (token->sees_all)
        render_server(&out, gateway, readiness);
    for (const struct family *family = FAMILIES; family < FAMILIES + COUNT_OF(FAMILIES); family++) {
        introduce(&out, family->name, family->type, family->help);
        for (const struct tenant *tenant = STAILQ_FIRST(&gateway->tenants->all); tenant;
             tenant = STAILQ_NEXT(tenant, next))
            if (token->sees_all || same(tenant->name, token->tenant))
                family->render(&(struct series){&out, family->name, tenant, gateway});
    }
    request_reply_buffer(request, 200, "text/plain; version=0.0.4; charset=utf-8", &out);
}

static void on_polled(void *request)
{
    api_check_readiness(request, render);
}

void api_get_metrics(struct request *request)
{
    struct status_poll *poll = status_poll_new(request->gateway, on_polled, request);
    struct gateway_session *session;
    LIST_FOREACH (session, &request->gateway->linked, linked)
        if (session->tenant &&
            (request->token->sees_all || same(session->tenant->name, request->token->tenant)))
            status_poll_add(poll, session);
}
