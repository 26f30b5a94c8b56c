/*
 * Which tokens hold ZeroMQ sockets on a session. That is noted in its record, so that a token that
 * was revoked while no server ran loses them at the next start.
 */
#include "base/json_view.h"
#include "base/log.h"
#include "kernelhost/gateway/sessions/pending_calls.h"

#define NOTE "connections" /* {TOKEN_ID: owner} */

/* The first token keeps its id when it is replaced, so the id alone would not do. */
static char *owner_of(const struct token *token)
{
    return xasprintf("%s-%.0f", token->id, token->created * 1e3);
}

static json_t *owners_of(const struct gateway_session *session)
{
    json_t *owners = json_object_get(session->record.notes, NOTE);
    return owners ? json_copy(owners) : json_object();
}

int session_grant_zeromq(struct gateway_session *session, const struct token *token,
                         session_answer *answer, void *context, struct error *err)
{
    AUTO_FREE char *owner = owner_of(token);
    AUTO_FREE char *content = xasprintf("{\"owner\":\"%s\"}", owner);
    json_t *owners = owners_of(session);
    json_object_set_new(owners, token->id, json_string(owner));
    if (session_note(session, NOTE, owners, err) < 0)
        return -1;
    return session_ask(session, CHANNEL_HOST, "connect", bytes_of(content), answer, context, err);
}

void session_review_grants(struct gateway_session *session)
{
    json_t *before = json_object_get(session->record.notes, NOTE), *holder;
    if (!before)
        return;
    AUTO_JSON json_t *owners = owners_of(session);
    const char *id;
    json_object_foreach (before, id, holder) {
        const struct token *token = tokens_find(session->gateway->tokens, id);
        AUTO_FREE char *owner = token ? owner_of(token) : NULL;
        if (owner && same(owner, tree_string(before, id, "")))
            continue;
        AUTO_JSON json_t *request = json_pack("{sO}", "owner", holder);
        AUTO_BUFFER struct buffer content = {0};
        tree_dump(&content, request);
        if (session->link)
            calls_tell(session, "disconnect", buffer_view(&content));
        json_object_del(owners, id);
    }
    struct error err;
    if (!json_equal(owners, before) && session_note(session, NOTE, TAKE(owners), &err) < 0)
        log_warning(session->record.id.text, "%s", err.text);
}
