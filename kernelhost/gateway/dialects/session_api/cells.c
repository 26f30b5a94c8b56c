#include "base/json_view.h"
#include "base/timer.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/execute.h"
#include "kernelhost/state/audit.h"

#define EVENT_STREAM "text/event-stream"
#define KEEP_ALIVE 15.0 /* so that a proxy does not take a quiet cell for a dead stream */

struct event_stream {
    struct request *request;
    struct event *quiet;
    struct buffer unsent;
    bool begun;
};

static void on_result(void *request, struct bytes result, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply(request, 200, "application/json", result);
}

/* The reply begins as late as it can, since until then it can still be a refusal. */
static void flush(struct event_stream *stream)
{
    if (!stream->begun) {
        request_add_header(stream->request, "X-Accel-Buffering", "no");
        request_stream(stream->request, 200, EVENT_STREAM, SIZE_UNKNOWN);
        stream->begun = true;
    }
    request_write(stream->request, buffer_view(&stream->unsent));
    buffer_free(&stream->unsent);
}

static void add_event(struct event_stream *stream, const char *name, struct bytes data)
{
    buffer_printf(&stream->unsent, "event: %s\ndata: %.*s\n\n", name, BYTES_ARG(data));
}

static void on_quiet(UNUSED int fd, UNUSED short what, void *context)
{
    struct event_stream *stream = context;
    buffer_add_text(&stream->unsent, ": running\n\n");
    flush(stream);
}

static void on_output(void *context, const struct message *message)
{
    struct event_stream *stream = context;
    bool may_be_refusal = message_is(message, "error") && !stream->begun && !stream->unsent.size;
    AUTO_BUFFER struct buffer data = {0};
    const char *name = result_write_event(&data, message);
    add_event(stream, name, buffer_view(&data));
    if (!may_be_refusal)
        flush(stream);
}

static void on_last_event(void *context, struct bytes result, const struct error *err)
{
    AUTO_FREE struct event_stream *stream = context;
    event_free(stream->quiet);
    if (err && !stream->begun) {
        buffer_free(&stream->unsent);
        request_fail(stream->request, err);
        return;
    }
    if (!err)
        add_event(stream, "result", result);
    flush(stream);
    request_end(stream->request);
}

/* A client that leaves does not stop its cell: it may come back with the same idempotency key. */
static void run(struct request *request, struct gateway_session *session,
                const struct cell_order *order)
{
    static const struct execution_handlers WHOLE = {.done = on_result};
    static const struct execution_handlers STREAMED = {.output = on_output, .done = on_last_event};
    const char *accept = request_header(request, "Accept");
    struct error err;
    if (!accept || !strstr(accept, EVENT_STREAM)) {
        if (!execution_start(session, order, &WHOLE, request, &err))
            request_fail(request, &err);
        return;
    }
    struct event_stream *stream = xmalloc(sizeof *stream);
    *stream = (struct event_stream){
        request, event_new(request->gateway->loop, -1, EV_PERSIST, on_quiet, stream)};
    timer_start(stream->quiet, KEEP_ALIVE);
    if (!execution_start(session, order, &STREAMED, stream, &err))
        on_last_event(stream, NO_BYTES, &err);
    else if (!order->key && !order->approval)
        on_quiet(-1, 0, stream); /* nothing can refuse it now */
}

static const json_t *given(const json_t *body, const char *key)
{
    const json_t *value = json_object_get(body, key);
    return json_is_null(value) ? NULL : value;
}

static int read_order(const json_t *body, struct cell_order *order, struct error *err)
{
    const json_t *code = given(body, "code"), *timeout = given(body, "timeout");
    const json_t *rich = given(body, "rich");
    const char *on_error = given(body, "on_error") ? tree_string(body, "on_error", "") : "keep";
    if (!json_is_string(code))
        return error_usage(err, "the body needs \"code\", a string, as in {\"code\": \"1 + 1\"}");
    if (timeout &&
        (measure_read(MEASURE_SECONDS, timeout, &order->timeout, err) < 0 || order->timeout <= 0))
        return error_usage(err, "\"timeout\" must be more than 0 seconds, as in 30 or \"2m\"");
    if (!same(on_error, "keep") && !same(on_error, "rollback"))
        return error_usage(err, "\"on_error\" must be \"keep\" or \"rollback\"");
    if (rich && !json_is_boolean(rich))
        return error_usage(err, "\"rich\" must be true or false");
    order->code = (struct bytes){json_string_value(code), json_string_length(code)};
    order->rollback = same(on_error, "rollback");
    order->rich = json_is_true(rich);
    return 0;
}

void api_execute(struct request *request)
{
    AUTO_JSON json_t *body =
        api_body(request, (const char *[]){"code", "timeout", "on_error", "rich", NULL});
    if (!body)
        return;
    struct cell_order order = {.key = request_header(request, "Idempotency-Key")};
    struct error err;
    if (read_order(body, &order, &err) < 0) {
        request_fail(request, &err);
        return;
    }
    struct gateway_session *session = api_obtain(request);
    if (session)
        run(request, session, &order);
}

static void on_declined(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_refuse(request, 404, "not_found", "%s", err->text);
    else
        request_reply_empty(request, 204);
}

static void decline(struct request *request, struct gateway_session *session, const char *approval)
{
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"approve\":false,\"approval\":");
    scan_quote(&content, bytes_of(approval));
    buffer_add_char(&content, '}');
    struct error err;
    if (session_ask(session, CHANNEL_HOST, "approve", buffer_view(&content), on_declined, request,
                    &err) < 0)
        request_fail(request, &err);
}

void api_approve(struct request *request)
{
    struct gateway_session *session = api_find(request);
    AUTO_JSON json_t *body = session ? api_body(request, (const char *[]){"approve", NULL}) : NULL;
    if (!body)
        return;
    const json_t *approve = json_object_get(body, "approve");
    const char *approval = request->captures[1];
    if (!request->token->approver) {
        request_refuse(request, 403, "forbidden",
                       "this token cannot approve cells; use one made with --approver");
    } else if (!json_is_boolean(approve)) {
        request_refuse(request, 400, "invalid_request",
                       "the body needs \"approve\", true or false");
    } else if (!session->link || !name_allowed(approval)) {
        request_refuse(request, 404, "not_found", "no cell is waiting for that approval");
    } else {
        audit_write(request->gateway->audit, "approval", request->token, &session->record,
                    json_pack("{ss sO}", "approval", approval, "approve", approve));
        if (json_is_true(approve))
            run(request, session, &(struct cell_order){.approval = approval});
        else
            decline(request, session, approval);
    }
}
