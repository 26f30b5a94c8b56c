/* commands.run: a process in the sandbox's own jail. One whose client has left runs on. */
#include <signal.h>

#include "base/json_view.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/state/audit.h"

static const struct timeval KEEPALIVE_INTERVAL = {30};

struct process {
    struct request *request;         /* NULL once the client has left */
    struct gateway_session *sandbox; /* which outlives its calls */
    struct event *keepalive;
    int pid;
    uint64_t output;
    bool cut;
};

static int send_signal(struct gateway_session *sandbox, int pid, int number, session_answer *answer,
                       void *context, struct error *err)
{
    AUTO_FREE char *content = xasprintf("{\"pid\":%d,\"signal\":%d}", pid, number);
    return session_ask(sandbox, CHANNEL_HOST, "guest_signal", bytes_of(content), answer, context,
                       err);
}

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

static int small_number(const struct message *message, const char *key)
{
    double number = scan_number(message_field(message, key), -1);
    return number >= 0 && number <= INT32_MAX ? (int)number : -1;
}

static void hear_output(struct process *process, const struct message *message)
{
    AUTO_BUFFER struct buffer data = {0};
    struct error ignored;
    uint64_t limit = process->sandbox->record.limits.max_output;
    scan_string(&data, message_field(message, "data"));
    process->output += data.size / 4 * 3;
    if (!limit || process->output <= limit) {
        bool is_stderr = scan_equals(message_field(message, "name"), "stderr");
        write_event(
            process, "data",
            json_pack("{so}", is_stderr ? "stderr" : "stdout", tree_text(buffer_view(&data))));
    } else if (!process->cut) {
        process->cut = true;
        send_signal(process->sandbox, process->pid, SIGKILL, NULL, NULL, &ignored);
    }
}

static void report_end(struct process *process, const struct message *reply)
{
    AUTO_FREE char *why = NULL;
    if (!reply) {
        connect_end(process->request, "unavailable", "The sandbox was not found: it has ended");
    } else if (process->cut) {
        why = xasprintf("The command was stopped after %s of output; --max-output raises the limit",
                        size_text(process->sandbox->record.limits.max_output).text);
        connect_end(process->request, "out_of_range", why);
    } else if (!scan_equals(message_field(reply, "status"), "ok")) {
        why = scan_dup(message_field(reply, "evalue"));
        connect_end(process->request, "invalid_argument", why ? why : "The command did not start");
    } else {
        int code = small_number(reply, "exit_code");
        why = xasprintf("exit status %d", code);
        write_event(process, "end",
                    json_pack("{si sb ss ss*}", "exitCode", code, "exited", true, "status", why,
                              "error", code ? why : NULL));
        connect_end(process->request, NULL, NULL);
    }
}

static bool hear(void *context, struct message *message)
{
    struct process *process = context;
    if (!message || message_is(message, "guest_command_reply")) {
        if (process->request)
            report_end(process, message);
        event_free(process->keepalive);
        free(process);
        return true;
    }
    if (message_is(message, "guest_command_started")) {
        process->pid = small_number(message, "pid");
        write_event(process, "start", json_pack("{si}", "pid", process->pid));
        event_add(process->keepalive, &KEEPALIVE_INTERVAL);
    } else if (message_is(message, "guest_command_output")) {
        hear_output(process, message);
    }
    return false;
}

static void on_gone(void *context)
{
    struct process *process = context;
    request_end(TAKE(process->request));
}

struct message *command_message(json_t *order)
{
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, order);
    json_decref(order);
    return message_make(CHANNEL_HOST, "guest_command", "e2b", NULL, buffer_view(&content));
}

/* The client's deadline is a second or so early, so that it reports a timeout and not a signal. */
static struct message *make_command(const struct request *request, const json_t *wanted)
{
    json_t *argv = json_pack("[s]", tree_string(wanted, "cmd", ""));
    json_array_extend(argv, json_object_get(wanted, "args"));
    AUTO_FREE char *cwd = path_inward(tree_string(wanted, "cwd", ""));
    const char *timeout = request_header(request, "Connect-Timeout-Ms");
    long milliseconds = timeout ? strtol(timeout, NULL, 10) : 0;
    return command_message(json_pack(
        "{so ss sO* so*}", "argv", argv, "cwd", cwd, "env", json_object_get(wanted, "envs"),
        "timeout", milliseconds > 0 ? json_real((double)milliseconds / 1e3 + 1) : NULL));
}

static struct refusal objection_to(const struct gateway_session *sandbox, const json_t *body)
{
    const struct profile *profile = sandbox->resolved ? sandbox->resolved->profile : NULL;
    if (profile && (profile->policy || profile->denied_imports.count))
        return (struct refusal){403, "denied",
                                "Commands are not supported on a profile with a policy, which "
                                "judges only code. Use runCode."};
    if (json_object_get(body, "pty") || json_is_true(json_object_get(body, "stdin")))
        return (struct refusal){501, "not_supported",
                                "A terminal or standard input is not supported by kernelhost."};
    return (struct refusal){0};
}

void process_start(struct request *request)
{
    static const struct request_handlers HANDLERS = {.gone = on_gone};
    struct gateway_session *sandbox = sandbox_of(request);
    AUTO_JSON json_t *body = sandbox ? connect_read(request) : NULL;
    if (!body)
        return;
    struct refusal objection = objection_to(sandbox, body);
    if (objection.status) {
        connect_refuse(request, &objection);
        return;
    }
    struct error err;
    AUTO_MESSAGE struct message *command = make_command(request, json_object_get(body, "process"));
    struct process *process = xmalloc(sizeof *process);
    *process = (struct process){.request = request, .sandbox = sandbox};
    if (session_send(sandbox, command, hear, process, &err) < 0) {
        free(process);
        request_fail(request, &err);
        return;
    }
    process->keepalive = event_new(request->gateway->loop, -1, EV_PERSIST, on_keepalive, process);
    audit_write(request->gateway->audit, "command", request->token, &sandbox->record, NULL);
    session_touch(sandbox);
    request_follow(request, &HANDLERS, process);
    connect_begin(request);
}

static void on_signalled(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_refuse(request, 404, "not_found", "%s", err->text);
    else
        request_reply_json(request, 200, json_object());
}

void process_signal(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
    if (!sandbox)
        return;
    struct error err;
    json_int_t pid = json_integer_value(json_object_get(json_object_get(body, "process"), "pid"));
    int number = same(tree_string(body, "signal", ""), "SIGNAL_SIGTERM") ? SIGTERM : SIGKILL;
    if (pid <= 0 || pid > INT32_MAX)
        request_refuse(request, 400, "bad_request", "Name the process by its pid.");
    else if (send_signal(sandbox, (int)pid, number, on_signalled, request, &err) < 0)
        request_fail(request, &err);
}
