#include "base/clock.h"
#include "base/version.h"
#include "kernelhost/gateway/dialects/jupyter/jupyter.h"

static void get_version(struct request *request)
{
    request_reply_json(request, 200, json_pack("{ss}", "version", KERNELHOST_VERSION));
}

static void get_status(struct request *request)
{
    int kernels = 0, connections = 0;
    double last_activity = request->gateway->started;
    for (struct gateway_session *each = NULL;
         (each = registry_next(request->gateway, request->token, each));) {
        kernels += kernel_listed(each);
        connections += (int)each->connections;
        last_activity = MAX(last_activity, each->last_activity);
    }
    request_reply_json(request, 200,
                       json_pack("{ss ss si si}", "started",
                                 timestamp_of(request->gateway->started).text, "last_activity",
                                 timestamp_of(last_activity).text, "kernels", kernels,
                                 "connections", connections));
}

static const struct route ROUTES[] = {
    {"GET", "/api", get_version, ROUTE_OPEN},
    {"GET", "/api/status", get_status},
    {"GET", "/api/kernelspecs", kernelspecs_list},
    {"GET", "/api/kernelspecs/:name", kernelspecs_get},
    {"GET", "/api/kernels", kernels_list},
    {"POST", "/api/kernels", kernels_create},
    {"GET", "/api/kernels/:id", kernels_get},
    {"DELETE", "/api/kernels/:id", kernels_delete},
    {"POST", "/api/kernels/:id/interrupt", kernels_interrupt},
    {"POST", "/api/kernels/:id/restart", kernels_restart},
    {"GET", "/api/kernels/:id/channels", channels_open},
    {"GET", "/api/sessions", documents_list},
    {"POST", "/api/sessions", documents_create},
    {"GET", "/api/sessions/:id", documents_get},
    {"PATCH", "/api/sessions/:id", documents_update},
    {"DELETE", "/api/sessions/:id", documents_delete},
    {0},
};

static const struct dialect JUPYTER_DIALECT = {
    .name = "jupyter",
    .routes = ROUTES,
    .start = channels_start,
    .stop = free,
};
REGISTER_DIALECT(JUPYTER_DIALECT);
