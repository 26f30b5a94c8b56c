/* Routes that put one question to the supervisor and pass on its answer. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/state/audit.h"

#define MAX_LISTED 1000

static void ask(struct request *request, struct gateway_session *session, enum channel channel,
                const char *type, const char *key, const char *name, session_answer *answer)
{
    AUTO_JSON json_t *question = json_pack("{ss*}", key, name);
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
        ask(request, session, CHANNEL_CONTROL, "interrupt_request", "", NULL, on_done);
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
        ask(request, session, CHANNEL_HOST, "restart", "", NULL, on_restarted);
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
        ask(request, session, CHANNEL_SHELL, type, "name", json_string_value(name), answer);
}

void api_checkpoint(struct request *request)
{
    ask_engine(request, "checkpoint_request", "id", on_checkpointed);
}

void api_rollback(struct request *request)
{
    ask_engine(request, "rollback_request", "checkpoint", on_rolled_back);
}

static void on_listed(void *request, const struct message *reply, const struct error *err)
{
    if (err) {
        request_fail(request, err);
        return;
    }
    json_t *listed = json_array();
    for (struct bytes rest = message_field(reply, "checkpoints"), each;
         json_array_size(listed) < MAX_LISTED && scan_next_item(&rest, &each);) {
        AUTO_FREE char *name = scan_dup(scan_get(each, "name"));
        double size = scan_number(scan_get(each, "size"), 0);
        json_array_append_new(listed, json_pack("{so sI}", "id", tree_text(bytes_of(name)), "size",
                                                (json_int_t)(size > 0 && size < 1e18 ? size : 0)));
    }
    request_reply_json(request, 200, json_pack("{so}", "checkpoints", listed));
}

/* Checkpoints are processes, so a session that has ended has none. */
static bool may_have_checkpoints(const struct gateway_session *session)
{
    return session_is_running(session) && session->resolved &&
           session->resolved->engine == ENGINE_PYTHON;
}

void api_list_checkpoints(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session && may_have_checkpoints(session))
        ask(request, session, CHANNEL_HOST, "guest_checkpoints", "delete", NULL, on_listed);
    else if (session)
        request_reply_json(request, 200, json_pack("{s[]}", "checkpoints"));
}

static void on_removed(void *request, const struct message *reply, const struct error *err)
{
    if (err && reply)
        request_refuse(request, 404, "not_found", "%s", err->text);
    else
        on_done(request, reply, err);
}

void api_delete_checkpoint(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session && may_have_checkpoints(session) && name_allowed(request->captures[1]))
        ask(request, session, CHANNEL_HOST, "guest_checkpoints", "delete", request->captures[1],
            on_removed);
    else if (session)
        request_refuse(request, 404, "not_found", "there is no such checkpoint");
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
