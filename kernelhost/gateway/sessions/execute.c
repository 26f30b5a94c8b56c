#include "kernelhost/gateway/sessions/execute.h"

#include "base/json_view.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/registry.h"

#define MAX_KEY 255

struct execution {
    struct gateway_session *session; /* which outlives its calls */
    const struct execution_handlers *handlers;
    void *context;
    struct result result;
    bool gather, begun, unwanted;
};

static bool is_output(const struct message *message)
{
    static const char *const TYPES[] = {"stream", "execute_result",      "display_data",
                                        "error",  "update_display_data", "clear_output"};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (message_is(message, TYPES[i]))
            return true;
    return false;
}

static void interrupt(const struct execution *execution)
{
    struct error err; /* if even this is refused, the cell's time limit still holds */
    session_ask(execution->session, CHANNEL_CONTROL, "interrupt_request", BYTES("{}"), NULL, NULL,
                &err);
}

void execution_interrupt(struct execution *execution)
{
    if (execution->begun && !execution->unwanted)
        interrupt(execution);
    execution->unwanted = true;
}

static void hear_iopub(struct execution *execution, struct message *message)
{
    if (!execution->begun && message_is_status(message, "busy")) {
        execution->begun = true;
        if (execution->unwanted)
            interrupt(execution);
    } else if (is_output(message)) {
        if (execution->gather)
            result_add(&execution->result, message);
        if (execution->handlers->output)
            execution->handlers->output(execution->context, message);
    }
}

static bool finish(struct execution *execution, const struct message *reply, int refusal)
{
    if (refusal) {
        struct error err;
        AUTO_FREE char *reason = scan_dup(message_field(reply, "evalue"));
        error_because(&err, refusal, "%s", reason ? reason : "the session refused the cell");
        execution->handlers->done(execution->context, NO_BYTES, &err);
    } else {
        AUTO_BUFFER struct buffer text = {0};
        result_write(&text, &execution->result, reply);
        execution->handlers->done(execution->context, buffer_view(&text), NULL);
    }
    result_free(&execution->result);
    free(execution);
    return true;
}

static bool hear(void *context, struct message *message)
{
    struct execution *execution = context;
    if (!message)
        return finish(execution, NULL, 0);
    if (message->channel == CHANNEL_IOPUB)
        hear_iopub(execution, message);
    else if (message_is(message, "execute_reply"))
        return finish(execution, message, message_extra(message, "conflict").data ? EEXIST : 0);
    else if (message_is(message, "approve_reply") &&
             !scan_equals(message_field(message, "status"), "ok"))
        return finish(execution, message, ENOENT);
    return false;
}

static struct message *make_approval(const char *approval)
{
    AUTO_BUFFER struct buffer id = {0};
    scan_quote(&id, bytes_of(approval));
    return message_makef(CHANNEL_HOST, "approve", GATEWAY_SESSION, NULL,
                         "{\"approval\":%s,\"approve\":true}", id.data);
}

static struct message *make_request(const struct cell_order *order)
{
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"silent\":false,\"store_history\":true,\"user_expressions\":{},"
                              "\"allow_stdin\":false,\"stop_on_error\":false,\"code\":");
    scan_quote(&content, order->code);
    buffer_add_char(&content, '}');

    AUTO_JSON json_t *extras =
        json_pack("{s{sb so* ss* so* so* sO* sO*}}", "kernelhost", "files", !order->outputs_only,
                  "timeout", order->timeout > 0 ? json_real(order->timeout) : NULL, "on_error",
                  order->rollback ? "rollback" : NULL, "rich",
                  order->as_e2b ? json_string("e2b")
                  : order->rich ? json_true()
                                : NULL,
                  "key", order->key ? tree_text(bytes_of(order->key)) : NULL, "env",
                  json_object_size(order->env) ? order->env : NULL, "context", order->context);
    AUTO_BUFFER struct buffer metadata = {0};
    tree_dump(&metadata, extras);
    AUTO_MESSAGE struct message *plain = message_make(CHANNEL_SHELL, "execute_request",
                                                      GATEWAY_SESSION, NULL, buffer_view(&content));
    return message_with(plain, PART_METADATA, buffer_view(&metadata));
}

struct execution *execution_start(struct gateway_session *session, const struct cell_order *order,
                                  const struct execution_handlers *handlers, void *context,
                                  struct error *err)
{
    if (order->key && (!*order->key || strlen(order->key) > MAX_KEY)) {
        error_usage(err, "an idempotency key is 1 to %d characters", MAX_KEY);
        return NULL;
    }
    if (create_options_check_env(order->env, err) < 0)
        return NULL;
    AUTO_MESSAGE struct message *request =
        order->approval ? make_approval(order->approval) : make_request(order);
    struct execution *execution = xmalloc(sizeof *execution);
    *execution = (struct execution){session, handlers, context, .gather = !order->outputs_only};
    if (session_send(session, request, hear, execution, err) < 0)
        free_pointer(&execution);
    return execution;
}
