#include "kernelhost/gateway/sessions/command.h"

#include <signal.h>

#include "base/base64.h"
#include "base/json_view.h"
#include "base/timer.h"
#include "base/units.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/registry.h"

/* Init ends a command at its timeout. A jail is not trusted to, so after this nobody waits. */
#define GRACE_SECONDS 30
#define EXIT_KILLED (128 + SIGKILL)

struct command {
    struct gateway_session *session;         /* which outlives its calls */
    const struct command_handlers *handlers; /* NULL once they have heard the end */
    void *context;
    struct event *overdue;
    struct result gathered;
    uint64_t output_size;
    int pid;
    bool unwanted, too_loud;
};

/* Takes `content`. */
static struct message *make_message(const char *type, json_t *content, bool wants_files,
                                    struct bytes input)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    json_decref(content);
    AUTO_MESSAGE struct message *plain =
        message_make(CHANNEL_HOST, type, GATEWAY_SESSION, NULL, buffer_view(&text));
    struct bytes parts[] = {plain->parts[PART_HEADER], plain->parts[PART_PARENT],
                            wants_files ? BYTES("{\"kernelhost\":{\"files\":true}}") : BYTES("{}"),
                            buffer_view(&text), input};
    struct error unreachable;
    return message_new(CHANNEL_HOST, parts, PART_BUFFERS + (input.size > 0), &unreachable);
}

/* Takes `content`. */
static json_t *with_name(json_t *content, struct command_name name)
{
    json_object_set_new(content, name.tag ? "tag" : "pid",
                        name.tag ? json_string(name.tag) : json_integer(name.pid));
    return content;
}

int command_signal(struct gateway_session *session, struct command_name name, int number,
                   session_answer *answer, void *context, struct error *err)
{
    AUTO_MESSAGE struct message *request = make_message(
        "guest_signal", with_name(json_pack("{si}", "signal", number), name), false, NO_BYTES);
    return session_ask_with(session, request, answer, context, err);
}

int command_send_input(struct gateway_session *session, struct command_name name,
                       struct bytes input, bool last, session_answer *answer, void *context,
                       struct error *err)
{
    AUTO_MESSAGE struct message *request = make_message(
        "guest_input", with_name(json_pack("{sb}", "close", last), name), false, input);
    return session_ask_with(session, request, answer, context, err);
}

int commands_list(struct gateway_session *session, session_answer *answer, void *context,
                  struct error *err)
{
    return session_ask(session, CHANNEL_HOST, "guest_commands", BYTES("{}"), answer, context, err);
}

void command_kill(struct command *command)
{
    struct error err; /* if even this is refused, the command's timeout still holds */
    command->unwanted = true;
    if (command->pid > 0)
        command_signal(command->session, (struct command_name){command->pid}, SIGKILL, NULL, NULL,
                       &err);
}

/* As if a cell had printed it, so that it is cut and cleaned by the same rules. */
static void gather(struct command *command, bool is_stderr, struct bytes piece)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, piece);
    AUTO_MESSAGE struct message *stream = message_makef(
        CHANNEL_IOPUB, "stream", GATEWAY_SESSION, NULL, "{\"name\":\"%s\",\"text\":%s}",
        is_stderr ? "stderr" : "stdout", quoted.data);
    result_add(&command->gathered, stream);
}

static void write_result(struct buffer *out, struct command *command, const struct command_end *end,
                         const struct message *reply)
{
    if (end->too_loud) {
        AUTO_FREE char *note =
            xasprintf("\n[kernelhost] " COMMAND_TOO_LOUD "\n",
                      size_text(command->session->record.limits.max_output).text);
        gather(command, true, bytes_of(note));
    }
    AUTO_BUFFER struct buffer text = {0};
    result_write(&text, &command->gathered, reply);
    struct bytes cell = buffer_view(&text);
    buffer_printf(
        out,
        "{\"exit_code\":%d,\"stdout\":%.*s,\"stderr\":%.*s,\"timed_out\":%s,"
        "\"files\":%.*s,\"truncated\":%s}",
        end->exit_code, BYTES_ARG(scan_get(cell, "stdout")), BYTES_ARG(scan_get(cell, "stderr")),
        end->timed_out ? "true" : "false", BYTES_ARG(scan_get(cell, "files")),
        end->too_loud || scan_bool(scan_get(cell, "truncated"), false) ? "true" : "false");
}

static void report(struct command *command, struct command_end end, const struct message *reply)
{
    AUTO_BUFFER struct buffer result = {0};
    end.too_loud = command->too_loud;
    if (!command->handlers->output)
        write_result(&result, command, &end, reply);
    end.result = buffer_view(&result);
    TAKE(command->handlers)->done(command->context, &end, NULL);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *command)
{
    command_kill(command);
    report(command, (struct command_end){.exit_code = EXIT_KILLED, .timed_out = true}, NULL);
}

static int small_number(const struct message *message, const char *key)
{
    double number = scan_number(message_field(message, key), -1);
    return number >= 0 && number <= INT32_MAX ? (int)number : -1;
}

static void hear_start(struct command *command, const struct message *message)
{
    command->pid = small_number(message, "pid");
    if (command->unwanted)
        command_kill(command);
    if (command->handlers->started)
        command->handlers->started(command->context, command->pid);
}

static void hear_output(struct command *command, const struct message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer piece = {0};
    if (scan_string(&encoded, message_field(message, "data")))
        base64_decode(&piece, buffer_view(&encoded));
    else
        scan_string(&piece, message_field(message, "text"));
    bool is_stderr = scan_equals(message_field(message, "name"), "stderr");
    uint64_t limit = command->session->record.limits.max_output;
    command->output_size += piece.size;
    if (limit && command->output_size > limit) {
        if (!command->too_loud)
            command_kill(command);
        command->too_loud = true;
    } else if (command->handlers->output) {
        command->handlers->output(command->context, is_stderr, buffer_view(&piece));
    } else {
        gather(command, is_stderr, buffer_view(&piece));
    }
}

static void hear_end(struct command *command, const struct message *reply)
{
    if (reply && scan_equals(message_field(reply, "status"), "ok")) {
        report(command,
               (struct command_end){small_number(reply, "exit_code"),
                                    scan_bool(message_field(reply, "timed_out"), false)},
               reply);
        return;
    }
    struct error err;
    AUTO_FREE char *reason = reply ? scan_dup(message_field(reply, "evalue")) : NULL;
    if (command->session->deleted)
        error_because(&err, ENOENT, "the session was deleted");
    else
        error_because(&err, EEXIST, "%s", reason ? reason : "the session ended before the command");
    command->handlers->done(command->context, NULL, &err);
}

static void command_free(struct command *command)
{
    event_free(command->overdue);
    result_free(&command->gathered);
    free(command);
}

static bool hear(void *context, struct message *message)
{
    struct command *command = context;
    if (!message || message_is(message, "guest_command_reply")) {
        if (command->handlers)
            hear_end(command, message);
        command_free(command);
        return true;
    }
    if (command->handlers && !command->pid && message_is(message, "guest_command_started"))
        hear_start(command, message);
    else if (command->handlers && message_is(message, "guest_command_output"))
        hear_output(command, message);
    return false;
}

static struct command *follow(struct gateway_session *session, struct message *request,
                              const struct command_handlers *handlers, void *context,
                              struct error *err)
{
    struct command *command = xmalloc(sizeof *command);
    *command = (struct command){session, handlers, context,
                                evtimer_new(session->gateway->loop, on_overdue, command)};
    if (session_send(session, request, hear, command, err) < 0)
        command_free(TAKE(command));
    return command;
}

struct command *command_join(struct gateway_session *session, struct command_name name,
                             const struct command_handlers *handlers, void *context,
                             struct error *err)
{
    AUTO_MESSAGE struct message *request = make_message(
        "guest_command", with_name(json_pack("{sb}", "join", true), name), false, NO_BYTES);
    return follow(session, request, handlers, context, err);
}

static int check(const struct gateway_session *session, const json_t *content, struct error *err)
{
    const struct profile *profile = session->resolved ? session->resolved->profile : NULL;
    if (profile && (profile->policy || profile->denied_imports.count))
        return error_because(err, EACCES,
                             "commands are not supported on a profile with a policy, which judges "
                             "only code; run a cell instead");
    if (json_dumpb(content, NULL, 0, JSON_COMPACT) > COMMAND_MAX_SIZE)
        return error_usage(err, "a command may have at most %s; write a longer one to a file",
                           size_text(COMMAND_MAX_SIZE).text);
    size_t i;
    const json_t *word;
    json_array_foreach (json_object_get(content, "argv"), i, word)
        if (!json_is_string(word) || strlen(json_string_value(word)) != json_string_length(word))
            return error_usage(err, "a command and its arguments must be strings without NUL");
    return create_options_check_env(json_object_get(content, "env"), err);
}

struct command *command_start(struct gateway_session *session, const struct command_order *order,
                              const struct command_handlers *handlers, void *context,
                              struct error *err)
{
    double limit = order->background ? 0 : session->record.limits.timeout;
    double timeout =
        order->timeout > 0 && (!limit || order->timeout < limit) ? order->timeout : limit;
    AUTO_JSON json_t *content =
        json_pack("{so ss* sO* ss* so* sb sb}", "argv",
                  order->words ? json_incref((json_t *)order->words)
                               : json_pack("[sso]", "bash", "-c", tree_text(order->line)),
                  "cwd", order->cwd, "env", order->env, "tag", order->tag, "timeout",
                  timeout ? json_real(timeout) : NULL, "stdin",
                  order->input.size || order->more_input, "close", !order->more_input);
    if (check(session, content, err) < 0)
        return NULL;
    AUTO_MESSAGE struct message *request =
        make_message("guest_command", TAKE(content), !handlers->output, order->input);
    struct command *command = follow(session, request, handlers, context, err);
    if (command && timeout)
        timer_start(command->overdue, MIN(timeout, INT32_MAX) + GRACE_SECONDS);
    if (command && order->token) {
        audit_write(session->gateway->audit, "command", order->token, &session->record, NULL);
        session_touch(session);
    }
    return command;
}
