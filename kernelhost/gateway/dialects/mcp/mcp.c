#include "kernelhost/gateway/dialects/mcp/call.h"

#include "base/digest.h"
#include "base/version.h"
#include "kernelhost/gateway/sessions/command.h"
#include "kernelhost/gateway/sessions/execute.h"

#define META(key) "io.modelcontextprotocol/" key
#define CACHE_MS 60000
#define MAX_ENDED 1024

/* Newest first. All but the first begin with `initialize`. */
static const char *const REVISIONS[] = {MCP_STATELESS_REVISION, "2025-11-25", "2025-06-18",
                                        "2025-03-26", "2024-11-05"};

struct mcp {
    struct gateway *gateway;
    json_t *catalog;
    LIST_HEAD(, mcp_call) calls; /* bounded by the transports: each has a request behind it */
    struct one_offs one_offs;
    struct digest ended[MAX_ENDED]; /* a ring of conversations */
    size_t ended_count;
};

struct mcp *mcp_new(struct gateway *gateway)
{
    struct mcp *mcp = xmalloc(sizeof *mcp);
    *mcp = (struct mcp){.gateway = gateway, .catalog = catalog_load()};
    TAILQ_INIT(&mcp->one_offs);
    return mcp;
}

void mcp_free(struct mcp **variable)
{
    AUTO_FREE struct mcp *mcp = TAKE(*variable);
    for (struct mcp_call *call; mcp && (call = LIST_FIRST(&mcp->calls));) {
        LIST_REMOVE(call, peers);
        call->caller.answer = NULL;
    }
    if (mcp) {
        one_offs_remove(&mcp->one_offs, NULL);
        json_decref(mcp->catalog);
    }
}

static struct digest conversation_key(const struct mcp_caller *caller)
{
    AUTO_FREE char *text = xasprintf("%s/%s", caller->token->tenant, caller->conversation.text);
    return digest_of(bytes_of(text));
}

void mcp_end_conversation(struct mcp *mcp, const struct mcp_caller *caller)
{
    mcp->ended[mcp->ended_count++ % MAX_ENDED] = conversation_key(caller);
}

bool mcp_conversation_ended(const struct mcp *mcp, const struct mcp_caller *caller)
{
    struct digest key = conversation_key(caller);
    for (size_t i = 0; i < MIN(mcp->ended_count, MAX_ENDED); i++)
        if (same(mcp->ended[i].text, key.text))
            return true;
    return false;
}

char *mcp_session_name(const struct uuid *conversation)
{
    return xasprintf("mcp-%s", conversation->text);
}

static json_t *meta_of(const json_t *message)
{
    return json_object_get(json_object_get(message, "params"), "_meta");
}

const char *mcp_revision_of(const json_t *message)
{
    return tree_string(meta_of(message), META("protocolVersion"), NULL);
}

bool mcp_revision_known(const char *revision)
{
    for (size_t i = 0; i < COUNT_OF(REVISIONS); i++)
        if (same(revision, REVISIONS[i]))
            return true;
    return false;
}

static json_t *all_revisions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(REVISIONS); i++)
        json_array_append_new(list, json_string(REVISIONS[i]));
    return list;
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "kernelhost", "version", KERNELHOST_VERSION);
}

static void conclude(struct mcp_call *call, unsigned status, json_t *response)
{
    if (call->cancelled || !call->caller.answer)
        json_decref(TAKE(response));
    if (call->caller.answer) {
        LIST_REMOVE(call, peers);
        call->caller.answer(call->caller.context, response ? status : 202, response);
    }
    session_release(&call->session);
    token_release(&call->caller.token);
    free(call->caller.pinned);
    json_decref(call->structured);
    json_decref(call->arguments);
    json_decref(call->message);
    free(call);
}

void call_succeed(struct mcp_call *call, json_t *result)
{
    if (mcp_revision_of(call->message)) {
        AUTO_JSON json_t *extra = json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                            META("serverInfo"), server_info());
        json_object_update_recursive(result, extra);
        if (!same(tree_string(call->message, "method", ""), "tools/call"))
            json_object_update_new(
                result, json_pack("{si ss}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    }
    conclude(call, 200,
             json_pack("{ss sO so}", "jsonrpc", "2.0", "id", call->id, "result", result));
}

void call_fail(struct mcp_call *call, enum rpc_code code, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    /* Older clients take any status but 200 for a fault of the transport, and hide the message. */
    unsigned status = code == RPC_INVALID_REQUEST ? 400 : 200;
    if (code == RPC_UNKNOWN_METHOD && mcp_revision_of(call->message))
        status = 404;
    conclude(call, status, rpc_error(call->id, code, message.data));
}

static void initialize(struct mcp_call *call)
{
    const char *wanted = tree_string(call->params, "protocolVersion", "");
    bool agreed = mcp_revision_known(wanted) && !same(wanted, MCP_STATELESS_REVISION);
    call_succeed(call,
                 json_pack("{ss s{s{}} so}", "protocolVersion", agreed ? wanted : REVISIONS[1],
                           "capabilities", "tools", "serverInfo", server_info()));
}

static void discover(struct mcp_call *call)
{
    call_succeed(call, json_pack("{so s{s{}}}", "supportedVersions", all_revisions(),
                                 "capabilities", "tools"));
}

static void acknowledge(struct mcp_call *call)
{
    call_succeed(call, json_object());
}

/* Some clients ask for these whatever the capabilities say, and show an error otherwise. */
static void list_no_resources(struct mcp_call *call)
{
    call_succeed(call, json_pack("{s[]}", "resources"));
}

static void list_no_prompts(struct mcp_call *call)
{
    call_succeed(call, json_pack("{s[]}", "prompts"));
}

static const struct {
    const char *name;
    void (*serve)(struct mcp_call *call);
    bool dropped; /* by the stateless revision */
} METHODS[] = {
    {"tools/call", tools_call},        {"tools/list", catalog_list},
    {"server/discover", discover},     {"resources/list", list_no_resources},
    {"prompts/list", list_no_prompts}, {"initialize", initialize, true},
    {"ping", acknowledge, true},       {"logging/setLevel", acknowledge, true},
};

static void cancel(struct mcp_call *call)
{
    if (call->execution && !call->cancelled)
        execution_interrupt(call->execution);
    if (call->command)
        command_kill(call->command);
    call->cancelled = true;
}

void mcp_cancel(struct mcp *mcp, const void *context)
{
    struct mcp_call *call;
    LIST_FOREACH (call, &mcp->calls, peers)
        if (call->caller.context == context)
            cancel(call);
}

/* Ids are unique only within a conversation, so without one nothing can be cancelled by id. */
static void cancel_by_id(struct mcp *mcp, const struct mcp_call *notice)
{
    const struct mcp_caller *caller = &notice->caller;
    struct mcp_call *call;
    LIST_FOREACH (call, &mcp->calls, peers)
        if (*caller->conversation.text && call->caller.token == caller->token &&
            same(call->caller.conversation.text, caller->conversation.text) &&
            json_equal(call->id, json_object_get(notice->params, "requestId")))
            cancel(call);
}

static void refuse_revision(struct mcp_call *call, const char *revision)
{
    json_t *response =
        rpc_error(call->id, RPC_UNSUPPORTED_VERSION, "That protocol version is not supported.");
    json_object_set_new(json_object_get(response, "error"), "data",
                        json_pack("{so ss}", "supported", all_revisions(), "requested", revision));
    conclude(call, 400, response);
}

static void dispatch(struct mcp_call *call, const char *method)
{
    const char *revision = mcp_revision_of(call->message);
    if (revision && !mcp_revision_known(revision)) {
        refuse_revision(call, revision);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(METHODS); i++) {
        if (same(method, METHODS[i].name) && !(revision && METHODS[i].dropped)) {
            METHODS[i].serve(call);
            return;
        }
    }
    call_fail(call, RPC_UNKNOWN_METHOD, "There is no method %.128s.", method);
}

void mcp_handle(struct mcp *mcp, const struct mcp_caller *caller, json_t *message)
{
    json_t *id = json_object_get(message, "id");
    const char *method = tree_string(message, "method", NULL);
    struct mcp_call *call = xmalloc(sizeof *call);
    *call = (struct mcp_call){
        .gateway = mcp->gateway,
        .catalog = mcp->catalog,
        .one_offs = &mcp->one_offs,
        .caller = *caller,
        .message = json_incref(message),
        .id = json_is_string(id) || json_is_integer(id) || json_is_object(id) ? id : NULL,
        .params = json_object_get(message, "params"),
    };
    token_retain(caller->token);
    call->caller.pinned = caller->pinned ? xstrdup(caller->pinned) : NULL;
    LIST_INSERT_HEAD(&mcp->calls, call, peers);

    if (!same(tree_string(message, "jsonrpc", ""), "2.0") || !method || id != call->id ||
        (call->params && !json_is_object(call->params))) {
        call_fail(call, RPC_INVALID_REQUEST, "Send one JSON-RPC 2.0 request or notification.");
    } else if (id) {
        dispatch(call, method);
    } else {
        if (same(method, "notifications/cancelled"))
            cancel_by_id(mcp, call);
        conclude(call, 202, NULL);
    }
}
