/* Routes that run a cell, and that come back for one. */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/dialects/session_api/waiter.h"
#include "kernelhost/state/audit.h"

static const json_t *given(const json_t *body, const char *key)
{
    const json_t *value = json_object_get(body, key);
    return json_is_null(value) ? NULL : value;
}

static int read_order(const json_t *body, struct cell_order *order, struct error *err)
{
    const json_t *code = given(body, "code"), *timeout = given(body, "timeout");
    static const char *const SWITCHES[] = {"rich", "value", "wait", "create"};
    const char *on_error = given(body, "on_error") ? tree_string(body, "on_error", "") : "keep";
    if (!json_is_string(code))
        return error_usage(err, "the body needs \"code\", a string, as in {\"code\": \"1 + 1\"}");
    if (timeout &&
        (measure_read(MEASURE_SECONDS, timeout, &order->timeout, err) < 0 || order->timeout <= 0))
        return error_usage(err, "\"timeout\" must be more than 0 seconds, as in 30 or \"2m\"");
    if (!same(on_error, "keep") && !same(on_error, "rollback") && !same(on_error, "restore"))
        return error_usage(err, "\"on_error\" must be \"keep\", \"rollback\" or \"restore\"");
    for (size_t i = 0; i < COUNT_OF(SWITCHES); i++)
        if (given(body, SWITCHES[i]) && !json_is_boolean(given(body, SWITCHES[i])))
            return error_usage(err, "\"%s\" must be true or false", SWITCHES[i]);
    order->code = (struct bytes){json_string_value(code), json_string_length(code)};
    order->rollback = same(on_error, "rollback");
    order->restore = same(on_error, "restore");
    order->rich = json_is_true(given(body, "rich"));
    order->value = json_is_true(given(body, "value"));
    order->expect = given(body, "expect");
    if (given(body, "id"))
        order->id = tree_string(body, "id", "");
    return cell_order_check(order, err);
}

static void run_named(struct request *request, struct gateway_session *session,
                      const struct cell_order *order, bool wait)
{
    struct error err;
    struct named_execution *execution = named_execution_start(session, order, &err);
    if (!execution)
        request_fail(request, &err);
    else if (wait)
        waiter_follow(request, execution, false);
    else
        request_reply_json(request, 202, json_pack("{ss}", "id", order->id));
}

void api_execute(struct request *request)
{
    AUTO_JSON json_t *body =
        api_body(request, (const char *[]){"code", "timeout", "on_error", "rich", "id", "wait",
                                           "create", "value", "expect", NULL});
    if (!body)
        return;
    bool wait = !json_is_false(given(body, "wait"));
    struct uuid made = wait ? (struct uuid){0} : uuid_new();
    struct cell_order order = {.key = request_header(request, "Idempotency-Key"),
                               .id = wait ? NULL : made.text};
    struct error err;
    if (read_order(body, &order, &err) < 0) {
        request_fail(request, &err);
        return;
    }
    struct gateway_session *session =
        json_is_false(given(body, "create")) ? api_find(request) : api_obtain(request);
    if (session && order.id)
        run_named(request, session, &order, wait);
    else if (session)
        waiter_run(request, session, &order);
}

/* The result is a kernel's words, so it is not made into a tree. */
static void describe(struct request *request, const struct named_execution *execution)
{
    AUTO_JSON json_t *head = json_pack("{ss ss}", "id", request->captures[1], "status",
                                       named_execution_status(execution));
    AUTO_BUFFER struct buffer text = {0};
    struct buffer whole = {0};
    tree_dump(&text, head);
    scan_set(&whole, buffer_view(&text), "result", named_execution_result(execution));
    request_reply_buffer(request, 200, "application/json", &whole);
}

static void on_found(void *context, struct named_execution *execution, const struct error *err)
{
    struct request *request = context;
    if (err) {
        request_fail(request, err);
    } else if (same(request->method, "POST")) {
        named_execution_cancel(execution);
        request_reply_empty(request, 204);
    } else if (waiter_wants_stream(request)) {
        waiter_follow(request, execution, true);
    } else {
        describe(request, execution);
    }
}

void api_find_execution(struct request *request)
{
    struct gateway_session *session = api_find(request);
    if (session)
        named_execution_find(session, request->captures[1], request_abandoned(request), on_found,
                             request);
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
    AUTO_JSON json_t *answer = json_pack("{ss sb}", "approval", approval, "approve", false);
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, answer);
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
    } else if (!session_is_running(session) || !name_allowed(approval)) {
        request_refuse(request, 404, "not_found", "no cell is waiting for that approval");
    } else {
        audit_write(request->gateway->audit, "approval", request->token, &session->record,
                    json_pack("{ss sO}", "approval", approval, "approve", approve));
        if (json_is_true(approve))
            waiter_run(request, session, &(struct cell_order){.approval = approval});
        else
            decline(request, session, approval);
    }
}
