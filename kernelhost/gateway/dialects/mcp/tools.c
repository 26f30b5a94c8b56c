/* What each tool does. Whatever goes wrong is a result, so that the model can read it and adapt. */
#include "base/json_view.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/mcp/call.h"
#include "kernelhost/gateway/sessions/command.h"
#include "kernelhost/gateway/sessions/execute.h"
#include "kernelhost/gateway/sessions/snapshots.h"

struct bytes argument(const struct mcp_call *call, const char *key)
{
    const json_t *value = json_object_get(call->arguments, key);
    return (struct bytes){json_string_value(value), json_string_length(value)};
}

json_t *text_item(struct bytes text)
{
    return json_pack("{ss so}", "type", "text", "text", tree_text(text));
}

void finish_with(struct mcp_call *call, json_t *content, bool failed)
{
    json_t *result = json_pack("{so sb sO*}", "content", content, "isError", failed,
                               "structuredContent", call->structured);
    if (call->session) {
        const char *name = call->session->record.name;
        AUTO_FREE char *line = xasprintf("session: %s", name);
        if (!call->caller.pinned)
            json_array_append_new(content, text_item(bytes_of(line)));
        json_object_set_new(result, "_meta", json_pack("{ss}", "kernelhost/session", name));
    }
    call_succeed(call, result);
}

void finish(struct mcp_call *call, const struct error *err, struct bytes text)
{
    finish_with(call, json_pack("[o]", text_item(err ? bytes_of(err->text) : text)), err);
}

static void on_executed(void *context, struct bytes result, const struct error *err)
{
    if (err) {
        finish(context, err, NO_BYTES);
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    json_t *content = json_array();
    struct error unreadable;
    json_t *value =
        checked_value(result).data ? tree_parse(checked_value(result), &unreadable) : NULL;
    ((struct mcp_call *)context)->structured = json_pack("{so}", "value", value);
    render_cell(result, &text, content);
    if (text.size)
        json_array_insert_new(content, 0, text_item(buffer_view(&text)));
    finish_with(context, content, !scan_equals(scan_get(result, "status"), "ok"));
}

static int execute(struct mcp_call *call, struct error *err)
{
    static const struct execution_handlers HANDLERS = {.done = on_executed};
    struct cell_order order = {
        .code = argument(call, "code"),
        .timeout = json_number_value(json_object_get(call->arguments, "timeout")),
        .rollback = bytes_is(argument(call, "on_error"), "rollback"),
        .restore = bytes_is(argument(call, "on_error"), "restore"),
        .value = json_is_true(json_object_get(call->arguments, "value")),
        .expect = json_object_get(call->arguments, "expect"),
    };
    call->execution = execution_start(call->session, &order, &HANDLERS, call, err);
    return call->execution ? 0 : -1;
}

static void on_ran(void *call, const struct command_end *end, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (err) {
        finish(call, err, NO_BYTES);
        return;
    }
    render_command(end->result, &text);
    finish_with(call, json_pack("[o]", text_item(buffer_view(&text))), end->exit_code != 0);
}

static int run_command(struct mcp_call *call, struct error *err)
{
    static const struct command_handlers HANDLERS = {.done = on_ran};
    struct command_order order = {
        .line = argument(call, "command"),
        .cwd = argument(call, "cwd").size ? argument(call, "cwd").data : NULL,
        .input = argument(call, "stdin"),
        .timeout = json_number_value(json_object_get(call->arguments, "timeout")),
        .token = call->caller.token,
    };
    call->command = command_start(call->session, &order, &HANDLERS, call, err);
    return call->command ? 0 : -1;
}

/* On success a tool's callback finishes the call. */
static const struct tool {
    const char *name;
    int (*start)(struct mcp_call *call, struct error *err);
    bool creates; /* its session, on first use */
} TOOLS[] = {
    {"execute", execute, true},
    {"run_command", run_command, true},
    {"write_file", tool_write_file, true},
    {"list_files", tool_list_files},
    {"read_file", tool_read_file},
    {"edit_file", tool_edit_file},
    {"checkpoint", tool_checkpoint},
    {"rollback", tool_rollback},
    {"reset", tool_reset},
    {"snapshot", tool_snapshot},
    {"restore", tool_restore},
    {"branch", tool_branch},
};

/* The session that the call is for, which the caller frees. NULL if that is to be a new one. */
static char *session_name(const struct mcp_call *call)
{
    const struct mcp_caller *caller = &call->caller;
    const char *name = caller->pinned ? caller->pinned : argument(call, "session").data;
    if (name)
        return xstrdup(name);
    return *caller->conversation.text ? mcp_session_name(&caller->conversation) : NULL;
}

static bool is_unnamed(const struct mcp_call *call)
{
    return !call->caller.pinned && !argument(call, "session").data;
}

static int choose_session(struct mcp_call *call, struct error *err)
{
    const struct token *token = call->caller.token;
    AUTO_FREE char *name = session_name(call);
    struct gateway_session *session = name ? registry_find(call->gateway, token, name) : NULL;
    if (session) {
        one_offs_remove(call->one_offs, session);
    } else if (!call->tool->creates && !call->caller.pinned && !(name && is_unnamed(call))) {
        return error_usage(err, "pass as \"session\" the name at the end of an earlier result");
    } else {
        session =
            registry_create(call->gateway, token, &(struct create_options){.name = name}, err);
        if (session && is_unnamed(call))
            one_offs_add(call->one_offs, session);
    }
    call->session = session ? session_retain(session) : NULL;
    return session ? 0 : -1;
}

static void start(struct mcp_call *call)
{
    struct error err;
    error_set(&err, "the call was cancelled");
    if (call->cancelled || !call->caller.answer || choose_session(call, &err) < 0 ||
        call->tool->start(call, &err) < 0)
        finish(call, &err, NO_BYTES);
}

static struct share *share_of(const struct mcp_call *call)
{
    return &tenants_get(call->gateway->tenants, call->caller.token->tenant)->share;
}

/* If the other session would not rest, this one may still find a place. */
static void on_rested(void *context, UNUSED json_t *rested, UNUSED const struct error *refusal)
{
    struct mcp_call *call = context;
    struct share *share = share_of(call);
    struct request *held = call->held, *before = share_act_for(share, held);
    start(call);
    share_act_for(share, before);
    share_release_reply(held, NULL);
}

static void make_room_and_start(struct mcp_call *call)
{
    AUTO_FREE char *name = session_name(call);
    bool is_new =
        is_unnamed(call) && !(name && registry_find(call->gateway, call->caller.token, name));
    struct gateway_session *surplus =
        is_new ? one_offs_surplus(call->one_offs, call->caller.token) : NULL;
    struct error err;
    if (!surplus) {
        start(call);
        return;
    }
    one_offs_remove(call->one_offs, surplus);
    call->held = share_hold_reply(share_of(call));
    if (session_rest(surplus, REST_ANYWAY, on_rested, call, &err) < 0)
        on_rested(call, NULL, NULL);
}

static const json_t *declaration_of(const struct mcp_call *call, const struct tool *tool)
{
    size_t i = 0;
    while (!same(tree_string(json_array_get(call->catalog, i), "name", tool->name), tool->name))
        i++;
    return json_array_get(call->catalog, i);
}

void tools_call(struct mcp_call *call)
{
    const char *name = tree_string(call->params, "name", "");
    json_t *arguments = json_object_get(call->params, "arguments");
    const struct tool *tool = NULL;
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++)
        tool = same(name, TOOLS[i].name) ? &TOOLS[i] : tool;

    struct error err;
    call->tool = tool;
    call->arguments = json_is_object(arguments) ? json_copy(arguments) : json_object();
    if (!tool)
        call_fail(call, RPC_INVALID_PARAMS, "There is no tool \"%.128s\".", name);
    else if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        call_fail(call, RPC_INVALID_PARAMS, "A tool's arguments are an object.");
    else if (catalog_check(declaration_of(call, tool), call->arguments, &err) < 0)
        finish(call, &err, NO_BYTES);
    else
        make_room_and_start(call);
}
