/* The tools that save a session's state, go back to it, copy it or drop it. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/mcp/call.h"
#include "kernelhost/gateway/sessions/snapshots.h"

static void add_left_out(struct buffer *text, const char *heading, const json_t *variables)
{
    size_t i;
    const json_t *each;
    json_array_foreach (variables, i, each)
        buffer_printf(text, "\n%s: %s (%s): %s", heading, tree_string(each, "name", ""),
                      tree_string(each, "type", ""), tree_string(each, "reason", ""));
}

static void on_saved(void *call, json_t *result, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "snapshot: %s", tree_string(result, "id", ""));
    add_left_out(&text, "Not saved", json_object_get(result, "not_saved"));
    finish(call, err, buffer_view(&text));
}

int tool_snapshot(struct mcp_call *call, struct error *err)
{
    return session_snapshot(call->session, call->caller.token, NULL, on_saved, call, err);
}

static void on_restored(void *call, json_t *result, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, "The variables and files are back as they were at that snapshot.");
    add_left_out(&text, "Not restored", json_object_get(result, "not_restored"));
    finish(call, err, buffer_view(&text));
}

int tool_restore(struct mcp_call *call, struct error *err)
{
    return session_restore(call->session, call->caller.token, argument(call, "snapshot").data,
                           on_restored, call, err);
}

static void on_branched(void *context, struct gateway_session *branch, const struct error *err)
{
    struct mcp_call *call = context;
    if (branch) {
        session_release(&call->session);
        call->session = session_retain(branch);
    }
    finish(call, err, BYTES("The copy is the session named below. The first one is unchanged."));
}

int tool_branch(struct mcp_call *call, struct error *err)
{
    if (call->caller.pinned)
        return error_usage(err, "this client has one session; use snapshot and restore instead");
    struct branch_order order = {.snapshot = tree_string(call->arguments, "snapshot", NULL)};
    return session_branch(call->session, call->caller.token, &order, on_branched, call, err);
}

static void on_answered(void *call, const struct message *reply, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!err && message_is(reply, "restart_reply")) {
        buffer_add_text(&text, "The kernel was restarted. Files are kept.");
    } else if (!err) {
        buffer_add_text(&text, message_is(reply, "checkpoint_reply")
                                   ? "checkpoint: "
                                   : "Rolled back to checkpoint ");
        scan_string(&text, message_field(reply, "name"));
    }
    finish(call, err, buffer_view(&text));
}

int tool_checkpoint(struct mcp_call *call, struct error *err)
{
    return session_ask(call->session, CHANNEL_SHELL, "checkpoint_request", BYTES("{}"), on_answered,
                       call, err);
}

int tool_rollback(struct mcp_call *call, struct error *err)
{
    AUTO_JSON json_t *options =
        json_pack("{sO*}", "name", json_object_get(call->arguments, "checkpoint"));
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, options);
    return session_ask(call->session, CHANNEL_SHELL, "rollback_request", buffer_view(&content),
                       on_answered, call, err);
}

int tool_reset(struct mcp_call *call, struct error *err)
{
    return session_ask(call->session, CHANNEL_HOST, "restart", BYTES("{}"), on_answered, call, err);
}
