/* Sessions as kernels. */
#include "base/clock.h"
#include "kernelhost/gateway/dialects/jupyter/jupyter.h"

#define SPEC_NOTE "kernelspec"

/* An ended session starts again with its next request, so to a client it is idle. */
static const char *execution_state(const struct gateway_session *session)
{
    return session->state == SESSION_ENDED ? "idle" : session_status_name(session);
}

json_t *kernel_model(const struct request *request, const struct gateway_session *session)
{
    const char *usual =
        session->resolved ? kernelspec_name(request, session->resolved) : session->record.profile;
    return json_pack("{ss ss ss si ss}", "id", session->record.id.text, "name",
                     tree_string(session->record.notes, SPEC_NOTE, usual), "execution_state",
                     execution_state(session), "connections", (int)session->connections,
                     "last_activity", timestamp_of(session->last_activity).text);
}

bool kernel_listed(const struct gateway_session *session)
{
    return session->state != SESSION_ENDED || session->connections || documents_exist(session);
}

struct gateway_session *kernel_find(struct request *request, const char *id)
{
    struct gateway_session *session = registry_find(request->gateway, request->token, id);
    if (!session)
        request_refuse(request, 404, "not_found", "There is no kernel %.128s.", id);
    return session;
}

struct gateway_session *kernel_start(struct request *request, const json_t *wanted)
{
    const char *name = tree_string(wanted, "name", "");
    AUTO_JSON json_t *env = json_copy(json_object_get(wanted, "env"));
    json_object_del(env, "KERNEL_WORKING_DIR"); /* a path on the client's machine */

    struct error err;
    struct create_options options = {.profile = *name ? name : NULL,
                                     .env = json_object_size(env) ? env : NULL};
    struct gateway_session *session =
        registry_create(request->gateway, request->token, &options, &err);
    if (session && *name && !same(name, kernelspec_name(request, session->resolved)) &&
        session_note(session, SPEC_NOTE, json_string(name), &err) < 0)
        registry_delete(TAKE(session), request->token, NULL, NULL);
    if (!session)
        request_fail(request, &err);
    return session;
}

void kernels_list(struct request *request)
{
    json_t *models = json_array();
    for (struct gateway_session *each = NULL;
         (each = registry_next(request->gateway, request->token, each));)
        if (kernel_listed(each))
            json_array_append_new(models, kernel_model(request, each));
    request_reply_json(request, 200, models);
}

void kernels_create(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *session = body ? kernel_start(request, body) : NULL;
    if (session)
        request_reply_json(request, 201, kernel_model(request, session));
}

void kernels_get(struct request *request)
{
    struct gateway_session *session = kernel_find(request, request->captures[0]);
    if (session)
        request_reply_json(request, 200, kernel_model(request, session));
}

static void on_deleted(void *request)
{
    request_reply_empty(request, 204);
}

void kernel_delete(struct request *request, struct gateway_session *session)
{
    registry_delete(session, request->token, on_deleted, request);
}

void kernels_delete(struct request *request)
{
    struct gateway_session *session = kernel_find(request, request->captures[0]);
    if (session)
        kernel_delete(request, session);
}

static void on_interrupted(void *request, UNUSED const struct message *reply,
                           const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

void kernels_interrupt(struct request *request)
{
    struct error err;
    struct gateway_session *session = kernel_find(request, request->captures[0]);
    if (session && session->state == SESSION_ENDED)
        request_reply_empty(request, 204);
    else if (session && session_ask(session, CHANNEL_CONTROL, "interrupt_request", BYTES("{}"),
                                    on_interrupted, request, &err) < 0)
        request_fail(request, &err);
}

static void on_restarted(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        kernels_get(request);
}

void kernels_restart(struct request *request)
{
    struct error err;
    struct gateway_session *session = kernel_find(request, request->captures[0]);
    if (session &&
        session_ask(session, CHANNEL_HOST, "restart", BYTES("{}"), on_restarted, request, &err) < 0)
        request_fail(request, &err);
}
