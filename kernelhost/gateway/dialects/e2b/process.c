/* commands: processes in the sandbox's own jail. One whose client has left runs on. */
#include <signal.h>

#include "base/base64.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/command.h"

static const struct timeval KEEPALIVE_INTERVAL = {30};

struct process {
    struct request *request; /* NULL once the client has left */
    uint64_t max_output;
    struct event *keepalive;
    bool joined, started;
};

/* Takes the value. */
static void write_event(struct process *process, const char *kind, json_t *value)
{
    if (process->request)
        connect_write(process->request, json_pack("{s{so}}", "event", kind, value));
    else
        json_decref(value);
}

static void on_keepalive(UNUSED int fd, UNUSED short what, void *process)
{
    write_event(process, "keepalive", json_object());
}

static void on_started(void *context, int pid)
{
    struct process *process = context;
    process->started = true;
    write_event(process, "start", json_pack("{si}", "pid", pid));
    event_add(process->keepalive, &KEEPALIVE_INTERVAL);
}

static void on_output(void *process, bool is_stderr, struct bytes piece)
{
    AUTO_BUFFER struct buffer data = {0};
    base64_encode(&data, piece);
    write_event(process, "data",
                json_pack("{ss}", is_stderr ? "stderr" : "stdout", buffer_view(&data).data));
}

static void report_failure(struct process *process, const struct error *err)
{
    unsigned status = err->number == EACCES ? 403 : err->number == EAGAIN ? 429 : 400;
    if (err->number == ENOENT)
        connect_end(process->request, "unavailable",
                    "The sandbox was killed or reached its end of life");
    else if (process->started)
        connect_end(process->request, "unavailable", err->text);
    else
        connect_end(process->request, connect_code(process->joined ? 404 : status), err->text);
}

static void report_end(struct process *process, const struct command_end *end)
{
    AUTO_FREE char *why = end->too_loud
                              ? xasprintf(COMMAND_TOO_LOUD, size_text(process->max_output).text)
                              : xasprintf("exit status %d", end->exit_code);
    if (end->too_loud) {
        connect_end(process->request, "out_of_range", why);
    } else if (end->timed_out) {
        connect_end(process->request, "deadline_exceeded", "The command ran past its timeout");
    } else {
        write_event(process, "end",
                    json_pack("{si sb ss ss*}", "exitCode", end->exit_code, "exited", true,
                              "status", why, "error", end->exit_code ? why : NULL));
        connect_end(process->request, NULL, NULL);
    }
}

static void on_done(void *context, const struct command_end *end, const struct error *err)
{
    AUTO_FREE struct process *process = context;
    if (process->request && err)
        report_failure(process, err);
    else if (process->request)
        report_end(process, end);
    event_free(process->keepalive);
}

static const struct command_handlers HANDLERS = {on_started, on_output, on_done};

static void on_gone(void *context)
{
    struct process *process = context;
    request_end(TAKE(process->request));
}

static struct process *begin_stream(struct request *request, const struct gateway_session *sandbox)
{
    static const struct request_handlers CLIENT = {.gone = on_gone};
    struct process *process = xmalloc(sizeof *process);
    *process =
        (struct process){request, sandbox->record.limits.max_output,
                         event_new(request->gateway->loop, -1, EV_PERSIST, on_keepalive, process)};
    request_follow(request, &CLIENT, process);
    connect_begin(request);
    return process;
}

/* A shell takes PWD as the name of its folder, if it is one. */
static json_t *variables_of(const json_t *wanted, const char *cwd)
{
    AUTO_FREE char *shown = path_outward(cwd, tree_string(wanted, "cwd", ""));
    json_t *env = json_pack("{ss}", "PWD", shown);
    json_object_update(env, json_object_get(wanted, "envs"));
    return env;
}

void process_start(struct request *request)
{
    struct gateway_session *sandbox = sandbox_of(request);
    AUTO_JSON json_t *body = sandbox ? connect_read(request) : NULL;
    if (!body)
        return;
    if (json_object_get(body, "pty")) {
        connect_refuse(request, &(struct refusal){501, "not_supported",
                                                  "A terminal is not supported by kernelhost."});
        return;
    }
    const json_t *wanted = json_object_get(body, "process");
    const char *timeout = request_header(request, "Connect-Timeout-Ms");
    AUTO_FREE char *cwd = path_inward(tree_string(wanted, "cwd", ""));
    AUTO_JSON json_t *env = variables_of(wanted, cwd);
    AUTO_JSON json_t *words = json_pack("[s]", tree_string(wanted, "cmd", ""));
    json_array_extend(words, json_object_get(wanted, "args"));
    struct command_order order = {
        .words = words,
        .cwd = cwd,
        .env = env,
        .more_input = json_is_true(json_object_get(body, "stdin")),
        .timeout = timeout ? (double)strtol(timeout, NULL, 10) / 1e3 : 0,
        .background = true,
        .tag = tree_string(body, "tag", NULL),
        .token = request->token,
    };
    struct error err;
    struct process *process = begin_stream(request, sandbox);
    if (!command_start(sandbox, &order, &HANDLERS, process, &err))
        on_done(process, NULL, &err);
}

static struct command_name name_in(const json_t *body)
{
    const json_t *selector = json_object_get(body, "process");
    json_int_t pid = json_integer_value(json_object_get(selector, "pid"));
    return (struct command_name){pid > 0 && pid <= INT32_MAX ? (int)pid : 0,
                                 tree_string(selector, "tag", NULL)};
}

void process_connect(struct request *request)
{
    struct gateway_session *sandbox = sandbox_of(request);
    AUTO_JSON json_t *body = sandbox ? connect_read(request) : NULL;
    if (!body)
        return;
    struct error err;
    struct process *process = begin_stream(request, sandbox);
    process->joined = true;
    if (!command_join(sandbox, name_in(body), &HANDLERS, process, &err))
        on_done(process, NULL, &err);
}

static json_t *describe(const json_t *command)
{
    AUTO_JSON json_t *arguments = json_copy(json_object_get(command, "argv"));
    AUTO_JSON json_t *program = json_incref(json_array_get(arguments, 0));
    AUTO_JSON json_t *env = json_copy(json_object_get(command, "env"));
    AUTO_JSON json_t *cwd = json_incref(json_object_get(env, "PWD"));
    json_array_remove(arguments, 0);
    json_object_del(env, "PWD");
    return json_pack("{sO sO* s{sO sO sO* sO*}}", "pid", json_object_get(command, "pid"), "tag",
                     json_object_get(command, "tag"), "config", "cmd", program, "args", arguments,
                     "envs", env, "cwd", cwd);
}

static void on_listed(void *request, const struct message *reply, const struct error *err)
{
    struct error unreadable;
    struct bytes text = err ? NO_BYTES : message_field(reply, "commands");
    AUTO_JSON json_t *commands = err || text.size > MIB ? NULL : tree_parse(text, &unreadable);
    json_t *processes = json_array(), *command;
    size_t i;
    json_array_foreach (commands, i, command)
        json_array_append_new(processes, describe(command));
    AUTO_JSON json_t *answer = json_pack("{so}", "processes", processes);
    if (commands)
        request_reply_json(request, 200, TAKE(answer));
    else
        request_refuse(request, 500, "failed", "%s", err ? err->text : "The list is too long.");
}

void process_list(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = sandbox_of(request);
    if (sandbox && commands_list(sandbox, on_listed, request, &err) < 0)
        request_fail(request, &err);
}

static void on_obeyed(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_refuse(request, starts_with(err->text, "no command") ? 404 : 400, "refused", "%s",
                       err->text);
    else
        request_reply_json(request, 200, json_object());
}

void process_signal(struct request *request)
{
    struct error err;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
    int number = same(tree_string(body, "signal", ""), "SIGNAL_SIGTERM") ? SIGTERM : SIGKILL;
    if (sandbox && command_signal(sandbox, name_in(body), number, on_obeyed, request, &err) < 0)
        request_fail(request, &err);
}

static void send_input(struct request *request, bool last)
{
    struct error err;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
    const char *encoded = tree_string(json_object_get(body, "input"), "stdin", "");
    AUTO_BUFFER struct buffer input = {0};
    if (sandbox && !base64_decode(&input, bytes_of(encoded)))
        request_refuse(request, 400, "bad_request", "The input is not base64.");
    else if (sandbox && command_send_input(sandbox, name_in(body), buffer_view(&input), last,
                                           on_obeyed, request, &err) < 0)
        request_fail(request, &err);
}

void process_send_input(struct request *request)
{
    send_input(request, false);
}

void process_close_input(struct request *request)
{
    send_input(request, true);
}
