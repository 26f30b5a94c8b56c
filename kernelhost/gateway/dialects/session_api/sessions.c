#include "base/clock.h"
#include "kernelhost/gateway/access/session_token.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/status_poll.h"

#define MAX_TOKEN_LIFE (366 * 24 * 3600)

json_t *api_describe(const struct gateway_session *session)
{
    struct error err;
    AUTO_JSON json_t *live =
        session->description ? tree_parse(bytes_of(session->description), &err) : NULL;
    json_t *described = record_describe(&session->record, live, session_status_name(session));
    json_object_set_new(described, "last_activity",
                        json_string(timestamp_of(session->last_activity).text));
    return described;
}

static void on_polled(void *request)
{
    const struct gateway_session *session = api_find(request);
    struct error err;
    if (session && session_check(session, &err) < 0)
        request_fail(request, &err);
    else if (session)
        request_reply_json(request, 200, api_describe(session));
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
        request_reply_json(request, 201, api_describe(session));
    else if (!session || session_check(session, &err) < 0 ||
             !create_options_resolve(gateway, request->token, options, &wanted, &err))
        request_fail(request, &err);
    else if (registry_alike(session, request->token, options))
        api_get_session(request);
    else
        request_refuse(request, 409, "conflict",
                       "the session \"%s\" exists with another profile, or other datasets, limits, "
                       "metadata or variables; delete it first, or choose another name",
                       session->record.name);
}

void api_put_session(struct request *request)
{
    AUTO_JSON json_t *body = api_body(request, (const char *[]){"profile", "datasets", "limits",
                                                                "metadata", "env", "from", NULL});
    if (!body)
        return;
    const json_t *profile = json_object_get(body, "profile");
    if (profile && !json_is_string(profile) && !json_is_null(profile)) {
        request_refuse(request, 400, "invalid_request", "\"profile\" must be a profile's name");
        return;
    }
    struct create_options options = {
        .name = request->captures[0],
        .profile = json_string_value(profile),
        .datasets = json_object_get(body, "datasets"),
        .limits = json_object_get(body, "limits"),
        .metadata = json_object_get(body, "metadata"),
        .env = json_object_get(body, "env"),
        .keep_env = true,
    };
    const json_t *from = json_object_get(body, "from");
    if (from && !json_is_null(from))
        api_branch(request, from, &options);
    else
        create(request, &options);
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

static int read_terms(const json_t *body, double *seconds, bool *read_only, struct error *err)
{
    const json_t *mode = json_object_get(body, "read_only");
    if (measure_read(MEASURE_SECONDS, json_object_get(body, "expires"), seconds, err) < 0 ||
        *seconds <= 0 || *seconds > MAX_TOKEN_LIFE)
        return error_usage(err, "the body needs \"expires\", a time of at most a year, as in "
                                "{\"expires\": 600} or \"15m\"");
    if (mode && !json_is_boolean(mode) && !json_is_null(mode))
        return error_usage(err, "\"read_only\" must be true or false");
    *read_only = json_is_true(mode);
    return 0;
}

void api_create_token(struct request *request)
{
    const struct gateway_session *session = api_find(request);
    AUTO_JSON json_t *body =
        session ? api_body(request, (const char *[]){"expires", "read_only", NULL}) : NULL;
    if (!body)
        return;
    double seconds;
    bool read_only;
    struct error err;
    if (read_terms(body, &seconds, &read_only, &err) < 0 || session_check(session, &err) < 0) {
        request_fail(request, &err);
        return;
    }
    if (!session->resolved || session->resolved->profile->tenant_folder) {
        request_refuse(request, 403, "forbidden",
                       "under the profile \"%s\" a session's files may be its whole tenant's, so "
                       "no token can be limited to one session",
                       session->record.profile);
        return;
    }
    double expires = clock_wall() + seconds;
    AUTO_FREE char *secret =
        session_token_make(request->token, session->record.id, expires, read_only);
    audit_write(
        request->gateway->audit, "session_token", request->token, &session->record,
        json_pack("{ss sb}", "expires", timestamp_of(expires).text, "read_only", read_only));
    request_reply_json(request, 201, json_pack("{ss}", "token", secret));
}
