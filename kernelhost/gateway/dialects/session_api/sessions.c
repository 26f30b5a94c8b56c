#include "base/clock.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/status_poll.h"

static json_t *describe(const struct gateway_session *session)
{
    struct error err;
    AUTO_JSON json_t *live =
        session->description ? tree_parse(bytes_of(session->description), &err) : NULL;
    json_t *described = record_describe(&session->record, live, session_status_name(session));
    json_object_set_new(described, "last_activity",
                        json_string(timestamp_of(session->last_activity).text));
    return described;
}

static void on_all_polled(void *context)
{
    struct request *request = context;
    json_t *sessions = json_array();
    for (struct gateway_session *session = NULL;
         (session = registry_next(request->gateway, request->token, session));)
        json_array_append_new(sessions, describe(session));
    request_reply_json(request, 200, json_pack("{so}", "sessions", sessions));
}

void api_list_sessions(struct request *request)
{
    struct status_poll *poll = status_poll_new(request->gateway, on_all_polled, request);
    for (struct gateway_session *session = NULL;
         (session = registry_next(request->gateway, request->token, session));)
        status_poll_add(poll, session);
}

static void on_polled(void *request)
{
    const struct gateway_session *session = api_find(request);
    if (session)
        request_reply_json(request, 200, describe(session));
}

void api_get_session(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        status_poll_add(status_poll_new(request->gateway, on_polled, request), session);
}

static void create(struct request *request, const struct create_options *options)
{
    struct gateway *gateway = request->gateway;
    struct gateway_session *session = registry_find(gateway, request->token, options->name);
    AUTO(record_free) struct record wanted = {0};
    struct error err;
    if (!session && (session = registry_create(gateway, request->token, options, &err)))
        request_reply_json(request, 201, describe(session));
    else if (!session || !create_options_resolve(gateway, request->token, options, &wanted, &err))
        request_fail(request, &err);
    else if (registry_alike(session, request->token, options))
        api_get_session(request);
    else
        request_refuse(request, 409, "conflict",
                       "the session \"%s\" exists with another profile, other datasets or other "
                       "limits; delete it first, or choose another name",
                       session->record.name);
}

void api_put_session(struct request *request)
{
    AUTO_JSON json_t *body =
        api_body(request, (const char *[]){"profile", "datasets", "limits", NULL});
    if (!body)
        return;
    const json_t *profile = json_object_get(body, "profile");
    if (profile && !json_is_string(profile) && !json_is_null(profile)) {
        request_refuse(request, 400, "invalid_request", "\"profile\" must be a profile's name");
        return;
    }
    create(request, &(struct create_options){
                        .name = request->captures[0],
                        .profile = json_string_value(profile),
                        .datasets = json_object_get(body, "datasets"),
                        .limits = json_object_get(body, "limits"),
                    });
}

static void on_deleted(void *request)
{
    request_reply_empty(request, 204);
}

void api_delete_session(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        registry_delete(session, request->token, on_deleted, request);
}
