#include "kernelhost/gateway/dialects/e2b/e2b.h"

void refuse_unsupported(struct request *request)
{
    AUTO_FREE char *message =
        xasprintf("%s %.200s is not supported by kernelhost.", request->method, request->path);
    connect_refuse(request, &(struct refusal){501, "not_supported", message});
}

static void check_health(struct request *request)
{
    if (sandbox_of(request))
        request_reply_empty(request, 204);
}

#define UNSUPPORTED(pattern)                                                                       \
    {"GET", pattern, refuse_unsupported}, {"POST", pattern, refuse_unsupported},                   \
        {"PUT", pattern, refuse_unsupported},                                                      \
    {                                                                                              \
        "DELETE", pattern, refuse_unsupported                                                      \
    }

/* Older SDKs leave out the /v2. */
static const struct route ROUTES[] = {
    {"POST", "/v2/sandboxes", sandboxes_create},
    {"POST", "/sandboxes", sandboxes_create},
    {"GET", "/v2/sandboxes", sandboxes_list},
    {"GET", "/sandboxes", sandboxes_list},
    {"GET", "/sandboxes/:id", sandboxes_get},
    {"DELETE", "/sandboxes/:id", sandboxes_kill},
    {"POST", "/v2/sandboxes/:id/connect", sandboxes_connect},
    {"POST", "/sandboxes/:id/connect", sandboxes_connect},
    {"POST", "/sandboxes/:id/resume", sandboxes_connect},
    {"POST", "/sandboxes/:id/timeout", sandboxes_set_timeout},
    {"POST", "/sandboxes/:id/pause", sandboxes_pause},
    {"GET", "/sandboxes/:id/metrics", sandboxes_get_metrics},
    {"POST", "/sandboxes/:id/fork", sandboxes_fork},
    {"POST", "/sandboxes/:id/snapshots", snapshots_create},
    {"GET", "/snapshots", snapshots_list},
    {"DELETE", "/templates/:id", snapshots_delete},
    UNSUPPORTED("/sandboxes/:id/*rest"),
    UNSUPPORTED("/secrets"),
    UNSUPPORTED("/secrets/*rest"),
    UNSUPPORTED("/volumes"),
    UNSUPPORTED("/volumes/*rest"),
    UNSUPPORTED("/v3/templates"),
    UNSUPPORTED("/templates/*rest"),

    /* The data plane. */
    {"POST", "/execute", code_run},
    {"GET", "/health", check_health},
    {"POST", "/contexts", contexts_create},
    {"GET", "/contexts", contexts_list},
    {"DELETE", "/contexts/:id", contexts_remove},
    {"POST", "/contexts/:id/restart", contexts_restart},
    {"GET", "/files", transfer_download},
    {"POST", "/files", transfer_upload, ROUTE_STREAM_BODY},
    {"POST", "/filesystem.Filesystem/:method", filesystem_call},
    {"POST", "/process.Process/Start", process_start},
    {"POST", "/process.Process/Connect", process_connect},
    {"POST", "/process.Process/List", process_list},
    {"POST", "/process.Process/SendInput", process_send_input},
    {"POST", "/process.Process/CloseStdin", process_close_input},
    {"POST", "/process.Process/SendSignal", process_signal},
    {"POST", "/process.Process/:method", refuse_unsupported},
    {0},
};

/* "/files" is also how the filesystem's calls begin. */
static struct token *authenticate(struct request *request)
{
    static const char *const DATA_PLANE[] = {"/execute", "/health", "/contexts", "/files",
                                             "/process."};
    for (size_t i = 0; i < COUNT_OF(DATA_PLANE); i++)
        if (starts_with(request->path, DATA_PLANE[i]))
            return access_check(request);
    return access_check_key(request);
}

static json_t *explain(const struct request *request, const struct refusal *refusal)
{
    bool rpc =
        starts_with(request->path, "/filesystem.") || starts_with(request->path, "/process.");
    return json_pack("{so so}", "code",
                     rpc ? json_string(connect_code(refusal->status))
                         : json_integer(refusal->status),
                     "message", tree_text(bytes_of(refusal->message)));
}

static const struct dialect E2B_DIALECT = {
    .name = "e2b",
    .routes = ROUTES,
    .authenticate = authenticate,
    .explain = explain,
    .start = sandboxes_start,
    .stop = sandboxes_stop,
};
REGISTER_DIALECT(E2B_DIALECT);
