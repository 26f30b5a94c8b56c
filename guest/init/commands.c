#include "guest/init/commands.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/text.h"
#include "base/timer.h"
#include "guest/init/output_pipe.h"
#include "guest/init/process.h"

#define MAX_JOINED 8
#define MAX_UNREAD_INPUT (16 * MIB)

struct command {
    struct host *host;
    struct message *request;
    struct message_queue joined; /* later requests that hear the same */
    pid_t pid;
    struct bufferevent *input; /* NULL once closed */
    struct output_pipe pipes[2];
    struct event *deadline;
    bool timed_out;
};

static void send_ok(struct host *host, const struct message *request, const char *members)
{
    AUTO_MESSAGE struct message *reply = reply_ok(host, request, members);
    link_send(host->link, reply);
}

static void send_error(struct host *host, const struct message *request, const struct error *err)
{
    AUTO_MESSAGE struct message *reply = reply_error(host, request, err);
    link_send(host->link, reply);
}

/* The request that started it, and then those that joined. NULL past the last. */
static const struct message *follower(const struct command *command, size_t index)
{
    if (index > command->joined.count)
        return NULL;
    return index ? message_queue_at(&command->joined, index - 1) : command->request;
}

/* base/base64.c would load OpenSSL into every jail. */
static void add_base64(struct buffer *out, struct bytes data)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < data.size; at += 3) {
        size_t count = MIN(data.size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)(unsigned char)data.data[at + i] << (16 - 8 * i);
        char group[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= count; i++)
            group[i] = DIGITS[bits >> (18 - 6 * i) & 63];
        buffer_add(out, group, sizeof group);
    }
}

/* Text travels as text, so that the supervisor can redact it. */
static void on_output(void *owner, const char *name, struct bytes data)
{
    struct command *command = owner;
    AUTO_BUFFER struct buffer member = {0};
    if (!memchr(data.data, '\0', data.size) && utf8_valid(data)) {
        buffer_add_text(&member, "\"text\":");
        scan_quote(&member, data);
    } else {
        buffer_add_text(&member, "\"data\":\"");
        add_base64(&member, data);
        buffer_add_char(&member, '"');
    }
    for (size_t i = 0; follower(command, i); i++)
        host_say(command->host, CHANNEL_HOST, "guest_command_output", follower(command, i),
                 "{\"name\":\"%s\",%s}", name, member.data);
    if (host_congested(command->host))
        for (size_t i = 0; i < COUNT_OF(command->pipes); i++)
            output_pipe_pause(&command->pipes[i], true);
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *argument)
{
    struct command *command = argument;
    command->timed_out = true;
    process_signal(command->pid, SIGKILL);
}

static void close_input(struct command *command)
{
    if (command->input)
        bufferevent_free(TAKE(command->input));
}

static void on_input_broken(UNUSED struct bufferevent *input, UNUSED short what, void *command)
{
    close_input(command);
}

static void on_input_written(UNUSED struct bufferevent *input, void *command)
{
    close_input(command);
}

/* Returns the end that the process reads. */
static int open_input(struct command *command, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "cannot make a pipe for stdin");
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    command->input = bufferevent_socket_new(command->host->loop, ends[1], BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(command->input, NULL, NULL, on_input_broken, command);
    return ends[0];
}

/* Writes a message's buffer, and with its `close` ends the input after that. */
static int feed(struct command *command, const struct message *message, struct error *err)
{
    if (!command->input)
        return error_set(err, "that command's standard input is not open");
    struct evbuffer *unread = bufferevent_get_output(command->input);
    if (evbuffer_get_length(unread) > MAX_UNREAD_INPUT)
        return error_set(err, "that command has not read the input that it was sent");
    if (message->count > PART_BUFFERS)
        evbuffer_add(unread, message->parts[PART_BUFFERS].data, message->parts[PART_BUFFERS].size);
    if (!scan_bool(message_field(message, "close"), false))
        return 0;
    bufferevent_setcb(command->input, NULL, on_input_written, on_input_broken, command);
    if (evbuffer_get_length(unread) == 0)
        close_input(command);
    return 0;
}

static void close_pipes(struct command *command)
{
    close_input(command);
    for (size_t i = 0; i < COUNT_OF(command->pipes); i++)
        output_pipe_close(&command->pipes[i]);
}

static void command_free(struct command **variable)
{
    struct command *command = TAKE(*variable);
    if (!command)
        return;
    close_pipes(command);
    event_free(command->deadline);
    message_release(&command->request);
    message_queue_free(&command->joined);
    free(command);
}

static int spawn(struct command *command, struct error *err)
{
    AUTO_STRINGS struct strings argv = {0}, environment = {0};
    struct bytes words = message_field(command->request, "argv");
    for (struct bytes word; scan_next_item(&words, &word);) {
        if (scan_type(word) != SCAN_STRING)
            return error_set(err, "argv must hold only strings");
        strings_adopt(&argv, scan_dup(word));
    }
    if (argv.count == 0)
        return error_set(err, "argv must name a program");
    strings_extend(&environment, &command->host->environment);
    environment_update(&environment, message_field(command->request, "env"));
    AUTO_FREE char *directory = scan_dup(message_field(command->request, "cwd"));

    for (size_t i = 0; i < COUNT_OF(command->pipes); i++) {
        command->pipes[i] = (struct output_pipe){i ? "stderr" : "stdout", on_output, command};
        if (output_pipe_open(&command->pipes[i], command->host->loop, err) < 0)
            return -1;
    }
    bool reads = scan_bool(message_field(command->request, "stdin"), false);
    AUTO_CLOSE int input = reads ? open_input(command, err) : -1;
    if (reads && (input < 0 || feed(command, command->request, err) < 0))
        return -1;
    struct descriptors fds = {
        {reads ? input : STDIN_FILENO, command->pipes[0].inlet, command->pipes[1].inlet}, 3};
    command->pid =
        process_start(&(struct process_plan){argv.items, environment.items, directory, fds}, err);
    return command->pid < 0 ? -1 : 0;
}

static struct command **slot_of(struct commands *all, pid_t pid)
{
    for (size_t i = 0; i < COMMANDS_MAX; i++)
        if ((all->running[i] ? all->running[i]->pid : 0) == pid)
            return &all->running[i];
    return NULL;
}

static void announce(const struct command *command, const struct message *request)
{
    host_say(command->host, CHANNEL_HOST, "guest_command_started", request, "{\"pid\":%d}",
             command->pid);
}

static int start(struct commands *all, struct message *request, struct error *err)
{
    struct command **slot = slot_of(all, 0);
    if (!slot)
        return error_set(err, "%d commands are running already; end one first", COMMANDS_MAX);
    AUTO(command_free) struct command *command = xcalloc(1, sizeof *command);
    command->host = all->host;
    command->request = message_retain(request);
    command->deadline = evtimer_new(all->host->loop, on_deadline, command);
    if (spawn(command, err) < 0)
        return -1;

    double timeout = scan_number(message_field(request, "timeout"), 0);
    if (timeout > 0)
        timer_start(command->deadline, MIN(timeout, INT32_MAX));
    announce(command, request);
    *slot = TAKE(command);
    return 0;
}

/* By the request's `pid` or `tag`. */
static struct command *find(struct commands *all, const struct message *request, struct error *err)
{
    double pid = scan_number(message_field(request, "pid"), 0);
    struct bytes tag = message_field(request, "tag");
    for (size_t i = 0; i < COMMANDS_MAX; i++) {
        struct command *each = all->running[i];
        if (each &&
            (tag.data ? bytes_equal(tag, message_field(each->request, "tag")) : each->pid == pid))
            return each;
    }
    error_set(err, "no command is running with that %s", tag.data ? "tag" : "pid");
    return NULL;
}

/* Init never hears that a client has left, so the one that joined first makes room. */
static int join(struct commands *all, struct message *request, struct error *err)
{
    struct command *command = find(all, request, err);
    if (!command)
        return -1;
    if (command->joined.count == MAX_JOINED) {
        AUTO_MESSAGE struct message *oldest = message_queue_pop(&command->joined);
        error_set(err, "%d later clients have joined this command", MAX_JOINED);
        send_error(all->host, oldest, err);
    }
    message_queue_push(&command->joined, request);
    announce(command, request);
    return 0;
}

static int start_or_join(struct commands *all, struct message *request, struct error *err)
{
    return (scan_bool(message_field(request, "join"), false) ? join : start)(all, request, err);
}

static int send_signal(struct commands *all, struct message *request, struct error *err)
{
    struct command *command = find(all, request, err);
    double number = scan_number(message_field(request, "signal"), SIGKILL);
    if (!command)
        return -1;
    if (!(number >= 0 && number < NSIG))
        return error_set(err, "that is not a signal's number");
    process_signal(command->pid, (int)number);
    send_ok(all->host, request, "");
    return 0;
}

static int send_input(struct commands *all, struct message *request, struct error *err)
{
    struct command *command = find(all, request, err);
    if (!command || feed(command, request, err) < 0)
        return -1;
    send_ok(all->host, request, "");
    return 0;
}

static int list(struct commands *all, struct message *request, UNUSED struct error *err)
{
    AUTO_BUFFER struct buffer members = {0};
    const char *before = "";
    buffer_add_text(&members, ",\"commands\":[");
    for (size_t i = 0; i < COMMANDS_MAX; i++) {
        if (!all->running[i])
            continue;
        AUTO_FREE char *pid = xasprintf("%d", all->running[i]->pid);
        buffer_add_text(&members, before);
        scan_set(&members, all->running[i]->request->parts[PART_CONTENT], "pid", bytes_of(pid));
        before = ",";
    }
    buffer_add_char(&members, ']');
    send_ok(all->host, request, members.data);
    return 0;
}

void commands_handle(struct commands *all, struct message *request)
{
    static const struct {
        const char *type;
        int (*serve)(struct commands *all, struct message *request, struct error *err);
    } REQUESTS[] = {
        {"guest_command", start_or_join},
        {"guest_signal", send_signal},
        {"guest_input", send_input},
        {"guest_commands", list},
    };
    struct error err;
    error_set(&err, "unknown request");
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++)
        if (message_is(request, REQUESTS[i].type) && REQUESTS[i].serve(all, request, &err) == 0)
            return;
    send_error(all->host, request, &err);
}

bool commands_reaped(struct commands *all, pid_t pid, int status)
{
    struct command **slot = slot_of(all, pid);
    if (!slot || !*slot)
        return false;
    AUTO(command_free) struct command *command = TAKE(*slot);
    AUTO_FREE char *members = xasprintf(",\"exit_code\":%d,\"timed_out\":%s", status,
                                        command->timed_out ? "true" : "false");
    close_pipes(command);
    for (size_t i = 0; follower(command, i); i++)
        send_ok(all->host, follower(command, i), members);
    return true;
}

void commands_pause(struct commands *all, bool paused)
{
    for (size_t i = 0; i < COMMANDS_MAX; i++)
        for (size_t j = 0; all->running[i] && j < COUNT_OF(all->running[i]->pipes); j++)
            output_pipe_pause(&all->running[i]->pipes[j], paused);
}
