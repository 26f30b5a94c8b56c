#include "guest/init/commands.h"

#include <signal.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/timer.h"
#include "guest/init/output_pipe.h"
#include "guest/init/process.h"

struct command {
    struct host *host;
    struct message *request;
    pid_t pid;
    struct output_pipe pipes[2];
    struct event *deadline;
    bool timed_out;
};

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

static void on_output(void *owner, const char *name, struct bytes data)
{
    struct command *command = owner;
    AUTO_BUFFER struct buffer encoded = {0};
    add_base64(&encoded, data);
    host_say(command->host, CHANNEL_HOST, "guest_command_output", command->request,
             "{\"name\":\"%s\",\"data\":\"%s\"}", name, encoded.data);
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

static void command_free(struct command **variable)
{
    struct command *command = TAKE(*variable);
    if (!command)
        return;
    for (size_t i = 0; i < COUNT_OF(command->pipes); i++)
        output_pipe_close(&command->pipes[i]);
    event_free(command->deadline);
    message_release(&command->request);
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
    struct descriptors fds = {{STDIN_FILENO, command->pipes[0].inlet, command->pipes[1].inlet}, 3};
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
    host_say(all->host, CHANNEL_HOST, "guest_command_started", request, "{\"pid\":%d}",
             command->pid);
    *slot = TAKE(command);
    return 0;
}

static int send_signal(struct commands *all, const struct message *request, struct error *err)
{
    double pid = scan_number(message_field(request, "pid"), 0);
    double number = scan_number(message_field(request, "signal"), SIGKILL);
    if (!(pid >= 1 && pid <= INT32_MAX) || !slot_of(all, (pid_t)pid))
        return error_set(err, "no command is running with that pid");
    if (!(number >= 0 && number < NSIG))
        return error_set(err, "that is not a signal's number");
    process_signal((pid_t)pid, (int)number);
    AUTO_MESSAGE struct message *reply = reply_ok(all->host, request, "");
    link_send(all->host->link, reply);
    return 0;
}

void commands_handle(struct commands *all, struct message *request)
{
    struct error err;
    int result = message_is(request, "guest_command")  ? start(all, request, &err)
                 : message_is(request, "guest_signal") ? send_signal(all, request, &err)
                                                       : error_set(&err, "unknown request");
    if (result < 0) {
        AUTO_MESSAGE struct message *reply = reply_error(all->host, request, &err);
        link_send(all->host->link, reply);
    }
}

bool commands_reaped(struct commands *all, pid_t pid, int status)
{
    struct command **slot = slot_of(all, pid);
    if (!slot || !*slot)
        return false;
    AUTO_FREE char *members = xasprintf(",\"exit_code\":%d,\"timed_out\":%s", status,
                                        (*slot)->timed_out ? "true" : "false");
    AUTO_MESSAGE struct message *reply = reply_ok(all->host, (*slot)->request, members);
    command_free(slot);
    link_send(all->host->link, reply);
    return true;
}

void commands_pause(struct commands *all, bool paused)
{
    for (size_t i = 0; i < COMMANDS_MAX; i++)
        for (size_t j = 0; all->running[i] && j < COUNT_OF(all->running[i]->pipes); j++)
            output_pipe_pause(&all->running[i]->pipes[j], paused);
}
