#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/profile/config.h"

#define SESSION "/v1/sessions/:name"

static const struct route ROUTES[] = {
    {"POST", SESSION "/execute", api_execute, ROUTE_SESSION_TOKEN},
    {"GET", SESSION "/executions/:id", api_find_execution, ROUTE_SESSION_TOKEN},
    {"POST", SESSION "/executions/:id/cancel", api_find_execution, ROUTE_SESSION_TOKEN},
    {"GET", "/v1/sessions", api_list_sessions},
    {"PUT", SESSION, api_put_session},
    {"GET", SESSION, api_get_session},
    {"DELETE", SESSION, api_delete_session},
    {"POST", SESSION "/commands", api_run_command},
    {"POST", SESSION "/interrupt", api_interrupt},
    {"POST", SESSION "/restart", api_restart},
    {"POST", SESSION "/checkpoints", api_checkpoint},
    {"GET", SESSION "/checkpoints", api_list_checkpoints},
    {"DELETE", SESSION "/checkpoints/:id", api_delete_checkpoint},
    {"POST", SESSION "/rollback", api_rollback},
    {"POST", SESSION "/snapshots", api_snapshot},
    {"GET", SESSION "/snapshots", api_list_snapshots},
    {"DELETE", SESSION "/snapshots/:id", api_delete_snapshot},
    {"POST", SESSION "/restore", api_restore},
    {"POST", SESSION "/stop", api_stop},
    {"GET", SESSION "/variables", api_list_variables},
    {"POST", SESSION "/approvals/:id", api_approve},
    {"POST", SESSION "/connection", api_connect},
    {"POST", SESSION "/tokens", api_create_token},
    {"GET", SESSION "/files", api_list_files, ROUTE_SESSION_TOKEN},
    {"GET", SESSION "/files/*path", api_get_file, ROUTE_SESSION_TOKEN},
    {"PUT", SESSION "/files/*path", api_put_file, ROUTE_STREAM_BODY | ROUTE_SESSION_TOKEN},
    {"DELETE", SESSION "/files/*path", api_delete_file, ROUTE_SESSION_TOKEN},
    {"GET", SESSION "/notebook", api_get_notebook},
    {"GET", SESSION "/receipt", api_get_receipt},
    {"GET", "/v1/profiles", api_list_profiles},
    {"GET", "/v1/profiles/:name", api_get_profile},
    {"GET", "/v1/names", api_list_names},
    {"GET", "/healthz", api_get_health, ROUTE_OPEN},
    {"GET", "/readyz", api_get_readiness, ROUTE_OPEN},
    {"GET", "/metrics", api_get_metrics},
    {"GET", "/openapi.json", api_get_openapi},
    {0},
};

const struct dialect SESSION_DIALECT = {.name = "sessions", .routes = ROUTES};
REGISTER_DIALECT(SESSION_DIALECT);

struct gateway_session *api_find(struct request *request)
{
    struct gateway_session *session =
        registry_find(request->gateway, request->token, request->captures[0]);
    if (!session)
        request_refuse(request, 404, "not_found", "there is no session \"%.128s\"",
                       request->captures[0]);
    return session;
}

struct gateway_session *api_obtain(struct request *request)
{
    struct error err;
    struct gateway_session *session =
        registry_obtain(request->gateway, request->token, request->captures[0], &err);
    if (!session)
        request_fail(request, &err);
    return session;
}

json_t *api_body(struct request *request, const char *const *known)
{
    struct error err;
    AUTO_JSON json_t *body = request_json(request);
    if (body && config_check_keys(body, known, &err) < 0) {
        request_fail(request, &err);
        return NULL;
    }
    return TAKE(body);
}
