/* POST …/commands: a shell line, with its exit code. */
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/command.h"

static void on_done(void *request, const struct command_end *end, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply(request, 200, "application/json", end->result);
}

static void on_gone(void *command)
{
    command_kill(command);
}

static int read_text(const json_t *body, const char *key, struct bytes *text, struct error *err)
{
    const json_t *value = json_object_get(body, key);
    *text = (struct bytes){json_string_value(value), json_string_length(value)};
    return text->data || !value || json_is_null(value)
               ? 0
               : error_usage(err, "\"%s\" must be a string", key);
}

static int read_order(const json_t *body, struct command_order *order, struct error *err)
{
    const json_t *timeout = json_object_get(body, "timeout");
    struct bytes cwd;
    if (read_text(body, "command", &order->line, err) < 0 ||
        read_text(body, "cwd", &cwd, err) < 0 || read_text(body, "stdin", &order->input, err) < 0)
        return -1;
    order->cwd = cwd.size ? cwd.data : NULL;
    order->env = json_object_get(body, "env");
    order->timeout = json_number_value(timeout);
    if (!order->line.data)
        return error_usage(err, "\"command\" must be a string");
    if (timeout && !json_is_null(timeout) && order->timeout <= 0)
        return error_usage(err, "\"timeout\" must be a number of seconds above 0");
    return 0;
}

void api_run_command(struct request *request)
{
    static const char *const KNOWN[] = {"command", "cwd", "env", "stdin", "timeout", NULL};
    static const struct command_handlers COMMAND = {.done = on_done};
    static const struct request_handlers CLIENT = {.gone = on_gone};
    struct error err;
    struct command_order order = {.token = request->token};
    AUTO_JSON json_t *body = api_body(request, KNOWN);
    if (body && read_order(body, &order, &err) < 0) {
        request_fail(request, &err);
        return;
    }
    struct gateway_session *session = body ? api_obtain(request) : NULL;
    struct command *command =
        session ? command_start(session, &order, &COMMAND, request, &err) : NULL;
    if (command)
        request_follow(request, &CLIENT, command);
    else if (session)
        request_fail(request, &err);
}
