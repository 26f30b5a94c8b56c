/*
 * MCP over HTTP. Every answer is one JSON body. Mcp-Session-Id is only a name for a conversation,
 * so it stays valid across a restart of the server, and means nothing to another tenant.
 */
#include "base/base64.h"
#include "kernelhost/gateway/dialects/mcp/mcp.h"
#include "kernelhost/gateway/http/request.h"

#define CONVERSATION_HEADER "Mcp-Session-Id"

static struct uuid conversation_of(const struct request *request)
{
    const char *text = request_header(request, CONVERSATION_HEADER);
    struct uuid id = {0};
    if (text && uuid_valid(text))
        memcpy(id.text, text, sizeof id.text);
    return id;
}

/* A value that is not plain ASCII comes as =?base64?...?= */
static bool header_says(const struct request *request, const char *name, const char *expected)
{
    struct bytes value = bytes_of(request_header(request, name));
    if (!bytes_start_with(value, "=?base64?") || !ends_with(value.data, "?="))
        return value.data && bytes_is(value, expected);
    AUTO_BUFFER struct buffer decoded = {0};
    value.size -= strlen("?=");
    return base64_decode(&decoded, bytes_after(value, strlen("=?base64?"))) &&
           bytes_is(buffer_view(&decoded), expected);
}

/* A proxy may route or authorise by these, so the body must not say anything else. */
static const char *mismatched_header(const struct request *request, const json_t *message)
{
    const char *revision = mcp_revision_of(message), *method = tree_string(message, "method", "");
    if (!json_object_get(message, "id"))
        return NULL;
    if (!revision)
        return header_says(request, "MCP-Protocol-Version", MCP_STATELESS_REVISION)
                   ? "MCP-Protocol-Version"
                   : NULL;
    if (!header_says(request, "MCP-Protocol-Version", revision))
        return "MCP-Protocol-Version";
    if (!header_says(request, "Mcp-Method", method))
        return "Mcp-Method";
    if (same(method, "tools/call") &&
        !header_says(request, "Mcp-Name",
                     tree_string(json_object_get(message, "params"), "name", "")))
        return "Mcp-Name";
    return NULL;
}

static json_t *fault_in(const struct request *request, json_t *message)
{
    json_t *id = json_object_get(message, "id");
    const char *header = mismatched_header(request, message);
    const char *revision = request_header(request, "MCP-Protocol-Version");
    if (header) {
        AUTO_FREE char *text = xasprintf("The %s header does not match the body.", header);
        return rpc_error(id, RPC_HEADER_MISMATCH, text);
    }
    if (revision && !mcp_revision_of(message) && !mcp_revision_known(revision))
        return rpc_error(id, RPC_INVALID_REQUEST, "That MCP-Protocol-Version is not supported.");
    return NULL;
}

static void on_answer(void *request, unsigned status, json_t *response)
{
    AUTO_JSON json_t *taken = response;
    AUTO_BUFFER struct buffer body = {0};
    if (!response) {
        request_reply_empty(request, status);
        return;
    }
    rpc_dump(&body, response);
    request_reply_buffer(request, status, "application/json", &body);
}

static struct mcp_caller caller_of(struct request *request)
{
    const char *pinned = request_query(request, "session");
    pinned = pinned ? pinned : request_header(request, "Kernelhost-Session");
    return (struct mcp_caller){request->token, conversation_of(request), on_answer, request,
                               (char *)pinned};
}

static void on_gone(void *context)
{
    struct request *request = context;
    mcp_cancel(request->dialect_state, request);
}

static void on_gone_uncancelled(void *context)
{
    struct request *request = context;
    if (request->token->revoked)
        on_gone(request);
}

/*
 * In a conversation a call is cancelled by a notification, and a lost connection means nothing.
 * `kernelhost mcp --server` hangs up instead, since a notification could overtake its call.
 */
static bool cancels_by_hanging_up(const struct request *request, const json_t *message)
{
    return mcp_revision_of(message) || !request_header(request, CONVERSATION_HEADER) ||
           bytes_start_with(bytes_of(request_header(request, "User-Agent")), "kernelhost");
}

static void post_message(struct request *request)
{
    static const struct request_handlers CANCEL = {.gone = on_gone};
    static const struct request_handlers GO_ON = {.gone = on_gone_uncancelled};
    struct error err;
    struct mcp_caller caller = caller_of(request);
    AUTO_JSON json_t *message = rpc_parse(buffer_view(&request->body), &err);
    json_t *fault =
        message ? fault_in(request, message) : rpc_error(NULL, RPC_PARSE_ERROR, err.text);
    if (fault) {
        on_answer(request, 400, fault);
        return;
    }
    if (same(tree_string(message, "method", ""), "initialize")) {
        request_add_header(request, CONVERSATION_HEADER, gateway_new_id(request->gateway).text);
    } else if (mcp_conversation_ended(request->dialect_state, &caller)) {
        on_answer(request, 404,
                  rpc_error(json_object_get(message, "id"), RPC_REFUSED,
                            "That " CONVERSATION_HEADER " has ended; initialize again."));
        return;
    }
    request_follow(request, cancels_by_hanging_up(request, message) ? &CANCEL : &GO_ON, request);
    mcp_handle(request->dialect_state, &caller, message);
}

static void on_deleted(void *request)
{
    request_reply_empty(request, 204);
}

static void end_conversation(struct request *request)
{
    struct mcp_caller caller = caller_of(request);
    if (!*caller.conversation.text) {
        request_refuse(request, 400, "bad_request",
                       "Name the conversation in " CONVERSATION_HEADER ".");
        return;
    }
    mcp_end_conversation(request->dialect_state, &caller);
    AUTO_FREE char *name = mcp_session_name(&caller.conversation);
    struct gateway_session *session = registry_find(request->gateway, request->token, name);
    if (session)
        registry_delete(session, request->token, on_deleted, request);
    else
        on_deleted(request);
}

static void refuse_stream(struct request *request)
{
    request_add_header(request, "Allow", "POST, DELETE");
    request_refuse(request, 405, "method_not_allowed", "This server sends nothing unasked.");
}

static json_t *explain(UNUSED const struct request *request, const struct refusal *refusal)
{
    return rpc_error(NULL, RPC_REFUSED, refusal->message);
}

static void *start(struct gateway *gateway)
{
    return mcp_new(gateway);
}

static void stop(void *state)
{
    mcp_free(&(struct mcp *){state});
}

static const struct route ROUTES[] = {
    {"POST", "/mcp", post_message},
    {"DELETE", "/mcp", end_conversation},
    {"GET", "/mcp", refuse_stream},
    {0},
};

static const struct dialect MCP_DIALECT = {
    .name = "mcp", .routes = ROUTES, .explain = explain, .start = start, .stop = stop};
REGISTER_DIALECT(MCP_DIALECT);
