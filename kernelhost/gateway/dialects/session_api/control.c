/* Routes that put one question to the supervisor and pass on its answer. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/state/audit.h"

static void ask(struct request *request, struct gateway_session *session, enum channel channel,
                const char *type, const char *name, session_answer *answer)
{
    AUTO_JSON json_t *question = json_pack("{ss*}", "name", name);
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, question);
    struct error err;
    if (session_ask(session, channel, type, buffer_view(&content), answer, request, &err) < 0)
        request_fail(request, &err);
}

static void on_done(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

void api_interrupt(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session && !session_is_running(session))
        request_reply_empty(request, 204);
    else if (session)
        ask(request, session, CHANNEL_CONTROL, "interrupt_request", NULL, on_done);
}

static void on_restarted(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        api_get_session(request);
}

void api_restart(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        ask(request, session, CHANNEL_HOST, "restart", NULL, on_restarted);
}

static void reply_checkpoint(struct request *request, unsigned status, const struct message *reply,
                             const struct error *err)
{
    if (err) {
        request_fail(request, err);
        return;
    }
    AUTO_BUFFER struct buffer name = {0};
    scan_string(&name, message_field(reply, "name"));
    request_reply_json(request, status, json_pack("{so}", "id", tree_text(buffer_view(&name))));
}

static void on_checkpointed(void *request, const struct message *reply, const struct error *err)
{
    reply_checkpoint(request, 201, reply, err);
}

static void on_rolled_back(void *request, const struct message *reply, const struct error *err)
{
    reply_checkpoint(request, 200, reply, err);
}

/* The body's one member, `key`, may name the checkpoint. */
static void ask_engine(struct request *request, const char *type, const char *key,
                       session_answer *answer)
{
    struct gateway_session *session = api_find(request);
    AUTO_JSON json_t *body = session ? api_body(request, (const char *[]){key, NULL}) : NULL;
    if (!body)
        return;
    const json_t *name = json_object_get(body, key);
    if (name && !json_is_string(name))
        request_refuse(request, 400, "invalid_request", "\"%s\" must be a string", key);
    else
        ask(request, session, CHANNEL_SHELL, type, json_string_value(name), answer);
}

void api_checkpoint(struct request *request)
{
    ask_engine(request, "checkpoint_request", "id", on_checkpointed);
}

void api_rollback(struct request *request)
{
    ask_engine(request, "rollback_request", "checkpoint", on_rolled_back);
}

static void on_connected(void *request, const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply(request, 200, "application/json", message_field(reply, "connection"));
}

void api_connect(struct request *request)
{
    struct gateway_session *session = api_find(request);
    struct error err;
    if (!session)
        return;
    if (!session->resolved || !session->resolved->profile->allow_connections)
        request_refuse(request, 403, "forbidden",
                       "the profile \"%s\" does not give out connection files; "
                       "set allow-connections in it",
                       session->record.profile);
    else if (session_grant_zeromq(session, request->token, on_connected, request, &err) < 0)
        request_fail(request, &err);
    else
        audit_write(request->gateway->audit, "connection", request->token, &session->record, NULL);
}
