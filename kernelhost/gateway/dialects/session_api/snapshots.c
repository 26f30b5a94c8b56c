/* Snapshots, rest, and what a session holds. */
#include "kernelhost/gateway/sessions/snapshots.h"

#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/profile/config.h"

static void reply(struct request *request, unsigned status, json_t *result, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else if (status == 204)
        request_reply_empty(request, status);
    else
        request_reply_json(request, status, json_incref(result));
}

static void on_ok(void *request, json_t *result, const struct error *err)
{
    reply(request, 200, result, err);
}

static void on_created(void *request, json_t *result, const struct error *err)
{
    reply(request, 201, result, err);
}

static void on_deleted(void *request, json_t *result, const struct error *err)
{
    reply(request, 204, result, err);
}

/* A member that is a string, or absent. */
static int read_name(const json_t *object, const char *key, const char **name, struct error *err)
{
    const json_t *value = json_object_get(object, key);
    *name = json_string_value(value);
    bool is_text = *name && strlen(*name) == json_string_length(value);
    return is_text || !value || json_is_null(value)
               ? 0
               : error_usage(err, "\"%s\" must be a name, as a string", key);
}

void api_snapshot(struct request *request)
{
    struct gateway_session *session = api_find(request);
    AUTO_JSON json_t *body = session ? api_body(request, (const char *[]){"id", NULL}) : NULL;
    const char *id;
    struct error err;
    if (body && (read_name(body, "id", &id, &err) < 0 ||
                 session_snapshot(session, request->token, id, on_created, request, &err) < 0))
        request_fail(request, &err);
}

void api_restore(struct request *request)
{
    struct gateway_session *session = api_find(request);
    AUTO_JSON json_t *body = session ? api_body(request, (const char *[]){"snapshot", NULL}) : NULL;
    const char *id;
    struct error err;
    if (body && (read_name(body, "snapshot", &id, &err) < 0 ||
                 (!id && error_usage(&err, "the body needs \"snapshot\", a snapshot's id")) ||
                 session_restore(session, request->token, id, on_ok, request, &err) < 0))
        request_fail(request, &err);
}

void api_list_snapshots(struct request *request)
{
    struct gateway_session *session = api_find(request);
    struct error err;
    if (session && session_list_snapshots(session, on_ok, request, &err) < 0)
        request_fail(request, &err);
}

void api_delete_snapshot(struct request *request)
{
    struct gateway_session *session = api_find(request);
    struct error err;
    if (session && session_delete_snapshot(session, request->token, request->captures[1],
                                           on_deleted, request, &err) < 0)
        request_fail(request, &err);
}

void api_list_variables(struct request *request)
{
    struct gateway_session *session = api_find(request);
    struct error err;
    if (session && session_variables(session, on_ok, request, &err) < 0)
        request_fail(request, &err);
}

static void on_rested(void *request, json_t *result, const struct error *err)
{
    const struct gateway_session *session = err ? NULL : api_find(request);
    if (err)
        request_fail(request, err);
    if (!session)
        return;
    json_t *described = api_describe(session);
    json_object_update(json_object_get(described, "usage"), result);
    request_reply_json(request, 200, described);
}

void api_stop(struct request *request)
{
    struct gateway_session *session = api_find(request);
    struct error err;
    if (session && session_rest(session, REST_IF_SAVED, on_rested, request, &err) < 0)
        request_fail(request, &err);
}

static void on_branched(void *request, struct gateway_session *branch, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_json(request, 201, api_describe(branch));
}

void api_branch(struct request *request, const json_t *from, const struct create_options *options)
{
    struct branch_order order = {.options = *options};
    const char *name;
    struct error err;
    if (!json_is_object(from) ||
        config_check_keys((json_t *)from, (const char *[]){"session", "snapshot", NULL}, &err) <
            0 ||
        read_name(from, "session", &name, &err) < 0 || !name ||
        read_name(from, "snapshot", &order.snapshot, &err) < 0) {
        request_refuse(request, 400, "invalid_request",
                       "\"from\" names a session and perhaps a snapshot of it, as in "
                       "{\"session\": \"chat-17\", \"snapshot\": \"turn-3\"}");
        return;
    }
    struct gateway_session *source = registry_find(request->gateway, request->token, name);
    const struct gateway_session *made =
        registry_find(request->gateway, request->token, options->name);
    if (!source)
        request_refuse(request, 404, "not_found", "there is no session \"%.128s\"", name);
    else if (made && session_is_branch_of(made, source, order.snapshot))
        api_get_session(request);
    else if (session_branch(source, request->token, &order, on_branched, request, &err) < 0)
        request_fail(request, &err);
}
