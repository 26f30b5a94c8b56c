#include "kernelhost/gateway/sessions/execute.h"

#include "base/json_schema.h"
#include "base/json_view.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/recall.h"
#include "kernelhost/gateway/sessions/registry.h"

#define MAX_KEY 255
#define MAX_SCHEMA (64 * KIB)
#define EXACT_DIGITS 17

struct execution {
    struct gateway_session *session; /* which outlives its calls */
    const struct execution_handlers *handlers;
    void *context;
    char *message_id; /* of its request; NULL while that is looked for in the journal */
    struct result result;
    size_t weight; /* its part of the tenant's buffered bytes */
    bool gather, begun;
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

void execution_interrupt(struct execution *execution)
{
    if (execution->message_id && session_is_running(execution->session))
        calls_cancel(execution->session, bytes_of(execution->message_id));
}

static void weigh(struct execution *execution)
{
    struct share *share = &execution->session->tenant->share;
    share->buffered += execution->result.bundle_size - execution->weight;
    execution->weight = execution->result.bundle_size;
}

static void begin(void *context)
{
    struct execution *execution = context;
    if (!execution->begun && execution->handlers->begun)
        execution->handlers->begun(execution->context);
    execution->begun = true;
}

static void hear_output(struct execution *execution, struct message *message)
{
    if (execution->gather) {
        execution->result.short_of_memory =
            execution->session->tenant->share.buffered > SHARE_MAX_BUFFERED;
        result_add(&execution->result, message);
        weigh(execution);
    }
    if (execution->handlers->output)
        execution->handlers->output(execution->context, message);
}

static bool finish(struct execution *execution, const struct message *reply,
                   const struct error *refusal)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!refusal)
        result_write(&text, &execution->result, reply);
    result_free(&execution->result);
    weigh(execution);
    execution->handlers->done(execution->context, refusal ? NO_BYTES : buffer_view(&text), refusal);
    free(execution->message_id);
    free(execution);
    return true;
}

static bool refuse(struct execution *execution, int cause, const struct message *reply)
{
    struct error err;
    AUTO_FREE char *reason = scan_dup(message_field(reply, "evalue"));
    error_because(&err, cause, "%s", reason ? reason : "the session refused the cell");
    return finish(execution, NULL, &err);
}

static bool hear(void *context, struct message *message)
{
    struct execution *execution = context;
    if (!message)
        return finish(execution, NULL, NULL);
    if (message_is_status(message, "busy"))
        begin(execution);
    else if (message->channel == CHANNEL_IOPUB && is_output(message))
        hear_output(execution, message);
    else if (message->channel == CHANNEL_IOPUB)
        return false;
    else if (message_is(message, "execute_reply"))
        return message_extra(message, "conflict").data ? refuse(execution, EEXIST, message)
                                                       : finish(execution, message, NULL);
    else if (message_is(message, "approve_reply") &&
             !scan_equals(message_field(message, "status"), "ok"))
        return refuse(execution, ENOENT, message);
    return false;
}

static bool hear_again(void *context, struct message *message)
{
    struct execution *execution = context;
    if (!execution->message_id && !message) {
        struct error err;
        error_because(&err, ENOENT, "this session has no such execution, or no longer has it");
        return finish(execution, NULL, &err);
    }
    if (!execution->message_id) {
        execution->message_id = bytes_dup(message->id);
        execution->result.with_value = scan_bool(message_extra(message, "value"), false);
        return false;
    }
    if (message &&
        (message_is(message, "journal_gap") || message_extra(message, "unrecorded").data))
        execution->result.truncated = true;
    return message && message_is_status(message, "busy") ? false : hear(execution, message);
}

struct execution *execution_recall(struct gateway_session *session, const char *id,
                                   const atomic_bool *unwanted,
                                   const struct execution_handlers *handlers, void *context)
{
    struct execution *execution = xmalloc(sizeof *execution);
    *execution = (struct execution){session, handlers, context, .gather = true};
    session_recall(session, id, unwanted, hear_again, begin, execution);
    return execution;
}

/* With the fewest digits that change no number. */
static char *spell_exactly(const json_t *value)
{
    AUTO_BUFFER struct buffer brief = {0};
    struct error err;
    tree_dump(&brief, value);
    AUTO_JSON json_t *again = tree_parse(buffer_view(&brief), &err);
    if (json_equal(value, again))
        return buffer_take(&brief);
    return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(EXACT_DIGITS));
}

int cell_order_check(const struct cell_order *order, struct error *err)
{
    if (order->key && (!*order->key || strlen(order->key) > MAX_KEY))
        return error_usage(err, "an idempotency key is 1 to %d characters", MAX_KEY);
    if (order->id && !name_allowed(order->id))
        return error_usage(err, "an execution's id is " NAME_RULE);
    AUTO_FREE char *schema = order->expect ? spell_exactly(order->expect) : NULL;
    if (schema && strlen(schema) > MAX_SCHEMA)
        return error_usage(err, "\"expect\" may be at most 64 KiB");
    if (schema && schema_check(bytes_of(schema), err) < 0)
        return error_wrap(err, "cannot use \"expect\"");
    return 0;
}

static bool wants_value(const struct cell_order *order)
{
    return order->value || order->expect;
}

/* The profile's and the client's, or NULL if there are none. */
static json_t *expectations_of(const struct gateway_session *session,
                               const struct cell_order *order)
{
    const json_t *own = json_object_get(session->gateway->expectations, session->record.profile);
    return wants_value(order) && (own || order->expect) ? json_pack("[O* O*]", own, order->expect)
                                                        : NULL;
}

static json_t *extras_of(const struct gateway_session *session, const struct cell_order *order)
{
    /* An id is a key too, so that a retry runs nothing even on a server that has restarted. */
    json_t *key = order->key  ? tree_text(bytes_of(order->key))
                  : order->id ? json_sprintf("execution\n%s", order->id)
                              : NULL;
    json_t *rich = order->as_e2b ? json_string("e2b") : order->rich ? json_true() : NULL;
    return json_pack("{sb so* ss* so* so* ss* so* so* sO* sO*}", "files", !order->outputs_only,
                     "timeout", order->timeout > 0 ? json_real(order->timeout) : NULL, "on_error",
                     order->restore    ? "restore"
                     : order->rollback ? "rollback"
                                       : NULL,
                     "rich", rich, "key", key, "execution", order->id, "value",
                     wants_value(order) ? json_true() : NULL, "expect",
                     expectations_of(session, order), "env",
                     json_object_size(order->env) ? order->env : NULL, "context", order->context);
}

static struct message *make(enum channel channel, const char *type, json_t *content)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    json_decref(content);
    return message_make(channel, type, GATEWAY_SESSION, NULL, buffer_view(&text));
}

static struct message *make_request(const struct gateway_session *session,
                                    const struct cell_order *order)
{
    if (order->approval)
        return make(CHANNEL_HOST, "approve",
                    json_pack("{so sb}", "approval", tree_text(bytes_of(order->approval)),
                              "approve", true));
    AUTO_MESSAGE struct message *plain =
        make(CHANNEL_SHELL, "execute_request",
             json_pack("{sb sb s{} sb sb so}", "silent", false, "store_history", true,
                       "user_expressions", "allow_stdin", false, "stop_on_error", false, "code",
                       tree_text(order->code)));
    AUTO_JSON json_t *metadata = json_pack("{so}", "kernelhost", extras_of(session, order));
    AUTO_FREE char *text = spell_exactly(metadata);
    return message_with(plain, PART_METADATA, bytes_of(text));
}

struct execution *execution_start(struct gateway_session *session, const struct cell_order *order,
                                  const struct execution_handlers *handlers, void *context,
                                  struct error *err)
{
    if (cell_order_check(order, err) < 0 ||
        create_options_admit_env(session->resolved, order->env, err) < 0)
        return NULL;
    if (wants_value(order) && session->resolved && session->resolved->engine != ENGINE_PYTHON) {
        error_because(err, ENOTSUP, "only the Python engine can give a cell's value as JSON");
        return NULL;
    }
    AUTO_MESSAGE struct message *request = make_request(session, order);
    struct execution *execution = xmalloc(sizeof *execution);
    *execution = (struct execution){session, handlers, context, .gather = !order->outputs_only};
    execution->result.with_value = wants_value(order);
    if (session_send(session, request, hear, execution, err) < 0)
        free_pointer(&execution);
    else
        execution->message_id = bytes_dup(request->id);
    return execution;
}
