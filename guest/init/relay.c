#include "guest/init/relay.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json_view.h"
#include "guest/init/process.h"
#include "protocol/frame.h"

#define SNAPSHOT_ORDERS 4 /* passed on to each engine */
#define TEMPLATE_HANDOFF 5
#define FAREWELL_SECONDS 5

/* More than a socket holds, so that a child that goes on sending cannot keep init catching up. */
#define MAX_CATCH_UP 1024

static void set_paused(struct relay *relay, bool paused)
{
    commands_pause(&relay->commands, paused);
    if (relay->paused == paused)
        return;
    relay->paused = paused;
    for (size_t i = 0; i < COUNT_OF(relay->pipes); i++)
        output_pipe_pause(&relay->pipes[i], paused);
    if (paused)
        event_del(relay->engine_readable);
    else
        event_add(relay->engine_readable, NULL);
}

static void on_text(void *owner, const char *name, struct bytes text)
{
    struct relay *relay = owner;
    AUTO_BUFFER struct buffer content = {0};
    buffer_printf(&content, "{\"name\":\"%s\",\"text\":", name);
    scan_quote(&content, text);
    buffer_add_char(&content, '}');
    AUTO_MESSAGE struct message *orphan =
        message_make(CHANNEL_IOPUB, "stream", relay->host.session, NULL, buffer_view(&content));
    AUTO_MESSAGE struct message *stream = message_with(
        orphan, PART_PARENT, (relay->speaker ? relay->speaker : orphan)->parts[PART_PARENT]);
    link_send(relay->host.link, stream);
    if (host_congested(&relay->host))
        set_paused(relay, true);
}

void relay_tell_user(struct relay *relay, const char *text)
{
    AUTO_FREE char *line = xasprintf("%s\n", text);
    on_text(relay, "stderr", bytes_of(line));
}

/* What Python announced that it would write came before anything that others wrote after it. */
static void drain_pipes(struct relay *relay)
{
    bool first = relay->speaker && scan_equals(message_field(relay->speaker, "name"), "stderr");
    output_pipe_drain(&relay->pipes[first]);
    output_pipe_drain(&relay->pipes[!first]);
}

static void keep(struct message **place, struct message *message)
{
    message_release(place);
    *place = message_retain(message);
}

/* The engine's messages */

static void follow_cell(struct relay *relay, const struct message *message)
{
    if (message_is(message, "execute_input")) {
        double count = scan_number(message_field(message, "execution_count"), 0);
        relay->next_count = count >= 0 && count < INT32_MAX ? (unsigned)count + 1 : 0;
    } else if (message_is(message, "execute_reply")) {
        struct bytes error = message_field(message, "ename");
        if (scan_equals(error, "KeyboardInterrupt") || scan_equals(error, "MemoryError"))
            handover_blame_checkpoints(relay);
        relay->cell_sent = relay->cell_begun = relay->interrupt_owed = false;
        interrupter_rest(&relay->interrupter);
        relay->checkpoints.undoes_last_cell = scan_bool(message_extra(message, "undoable"), false);
        if (!relay->checkpoints.undoes_last_cell)
            checkpoints_set_rescue(&relay->checkpoints, 0, NULL);
    }
}

/* An engine takes no notice of an interrupt until it has begun the cell, so it gets it again. */
static void begin_cell(struct relay *relay)
{
    relay->cell_begun = true;
    if (relay->interrupt_owed)
        interrupter_send(&relay->interrupter, relay->engine, true);
    relay->interrupt_owed = false;
}

static void from_engine(struct relay *relay, struct message *message, struct descriptors *attached)
{
    if (message->channel != CHANNEL_HOST) {
        follow_cell(relay, message);
    } else if (message_is(message, "speaker") || message_is(message, "cell")) {
        keep(&relay->speaker, message);
        if (message_is(message, "cell"))
            begin_cell(relay);
        return;
    } else if (message_is(message, "debugger")) {
        relay->debugging = true;
        return;
    } else if (handover_handle(relay, message, attached)) {
        return;
    } else if (message_is(message, "ready")) {
        free(relay->host.session);
        char *session = scan_dup(scan_get(message->parts[PART_HEADER], "session"));
        relay->host.session = session ? session : xstrdup("");
    }
    link_send(relay->host.link, message);
}

static void report_drop(struct relay *relay, const struct error *err)
{
    AUTO_BUFFER struct buffer reason = {0};
    scan_quote(&reason, bytes_of(err->text));
    host_say(&relay->host, CHANNEL_HOST, "dropped", NULL, "{\"reason\":%s}", reason.data);
}

static bool pass_packet(struct relay *relay)
{
    uint64_t ticket;
    AUTO_BUFFER struct buffer frames = {0};
    AUTO(descriptors_close) struct descriptors attached = {0};
    if (!engine_socket_receive(&relay->requests, &ticket, &frames, &attached))
        return false;
    drain_pipes(relay);

    for (struct bytes rest = buffer_view(&frames); rest.size >= FRAME_PREFIX;) {
        struct error err;
        size_t size = rest.size;
        AUTO_MESSAGE struct message *message = frame_measure(rest.data, &size, &err) < 0
                                                   ? NULL
                                                   : frame_decode(bytes_first(rest, size), &err);
        if (message)
            from_engine(relay, message, &attached);
        else
            report_drop(relay, &err);
        rest = bytes_after(rest, size);
    }
    if (ticket)
        send(relay->receipts[0], &ticket, sizeof ticket, MSG_DONTWAIT | MSG_NOSIGNAL);
    return true;
}

static void on_engine_readable(UNUSED int fd, UNUSED short what, void *argument)
{
    struct relay *relay = argument;
    pass_packet(relay);
    if (host_congested(&relay->host))
        set_paused(relay, true);
}

void relay_catch_up(struct relay *relay)
{
    for (int i = 0; i < MAX_CATCH_UP && pass_packet(relay); i++)
        continue;
    drain_pipes(relay);
}

/* The supervisor's messages */

/* The interpreter waits for the session's variables, since it reads some only as it starts. */
static void configure(struct relay *relay, struct message *message)
{
    bool is_first = !relay->configuration;
    keep(&relay->configuration, message);
    environment_update(&relay->host.environment, message_field(message, "env"));
    if (is_first && relay->interpreter && relay->phase == PHASE_STARTING)
        handover_start(relay, NULL);
    engine_socket_send(&relay->requests, message);
}

static void interrupt(struct relay *relay)
{
    relay->interrupt_owed = relay->cell_sent && (!relay->cell_begun || relay->phase != PHASE_LIVE);
    if (relay->phase == PHASE_LIVE)
        interrupter_send(&relay->interrupter, relay->engine, relay->cell_sent);
}

static void from_supervisor(struct relay *relay, struct message *message)
{
    if (message_is(message, "configure"))
        configure(relay, message);
    else if (message_is(message, "interrupt"))
        interrupt(relay);
    else if (message_is(message, "abandon"))
        handover_abandon(relay);
    else if (message_is(message, "resume"))
        relay->rescue_unheard = false;
    else if (message_is(message, "memory_near"))
        host_say(&relay->host, CHANNEL_HOST, "memory_freed", message, "{\"freed\":%ju}",
                 (uintmax_t)checkpoints_relieve(&relay->checkpoints));
    else if (message_is(message, "usage_reply") || message_is(message, "snapshot_call_reply"))
        engine_socket_send(&relay->answers, message);
    else if (message_is(message, "guest_drop_context") || message_is(message, "snapshot_order"))
        engine_socket_send(&relay->requests, message);
    else if (message_is(message, "guest_checkpoints"))
        handover_list(relay, message);
    else if (bytes_start_with(message->type, "guest_"))
        commands_handle(&relay->commands, message);
}

/* The engine has one thread, so a request on control could otherwise wait for a whole cell. */
static void refuse_control(struct relay *relay, const struct message *request)
{
    struct error err;
    error_set(&err, "The Python engine has no %.*s on control. Subshells need --kernel python3.",
              BYTES_ARG(request->type));
    AUTO_MESSAGE struct message *reply = reply_error(&relay->host, request, &err);
    host_say(&relay->host, CHANNEL_IOPUB, "status", request, "{\"execution_state\":\"busy\"}");
    link_send(relay->host.link, reply);
    host_say(&relay->host, CHANNEL_IOPUB, "status", request, "{\"execution_state\":\"idle\"}");
}

/* On `restored` the supervisor reports all that it has sent as failed, so none of that may run. */
static bool is_for_dead_engine(const struct relay *relay, const struct message *message)
{
    return relay->rescue_unheard &&
           !(message->channel == CHANNEL_HOST &&
             (message_is(message, "resume") || message_is(message, "configure")));
}

static void on_host_message(void *owner, struct message *message)
{
    struct relay *relay = owner;
    if (is_for_dead_engine(relay, message))
        return;
    if (message->channel == CHANNEL_HOST) {
        from_supervisor(relay, message);
    } else if (message->channel == CHANNEL_STDIN) {
        engine_socket_send(&relay->answers, message);
    } else if (message_is(message, "debug_request")) {
        engine_socket_send(relay->debugging ? &relay->debug_requests : &relay->requests, message);
    } else if (message->channel == CHANNEL_CONTROL && !message_is(message, "shutdown_request")) {
        refuse_control(relay, message);
    } else {
        if (relay->checkpoints.undoes_last_cell && message_is(message, "execute_request"))
            checkpoints_set_rescue(&relay->checkpoints, 0, NULL);
        relay->cell_sent |= message_is(message, "execute_request");
        relay->just_rescued &= !relay->cell_sent;
        engine_socket_send(&relay->requests, message);
    }
}

static void on_host_closed(void *owner, const struct error *err)
{
    handover_end(owner, err ? error_report(err) : 0);
}

static void on_host_drained(void *owner)
{
    set_paused(owner, false);
}

static const struct link_handlers HOST_HANDLERS = {
    .message = on_host_message,
    .closed = on_host_closed,
    .drained = on_host_drained,
};

static void on_child(int fd, UNUSED short what, void *argument)
{
    struct relay *relay = argument;
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (!commands_reaped(&relay->commands, pid, process_status(status)))
            handover_reaped(relay, pid, process_status(status));
    }
}

/* Setting up */

/* One packet: the working directory and the environment, each ended by NUL, and the descriptors. */
int relay_equip(const struct relay *relay, int handoff, struct error *err)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s%c", directory ? directory : "/", '\0');
    for (size_t i = 0; i < relay->host.environment.count; i++)
        buffer_printf(&text, "%s%c", relay->host.environment.items[i], '\0');
    struct descriptors fds = {{STDIN_FILENO, relay->pipes[0].inlet, relay->pipes[1].inlet,
                               STDERR_FILENO, relay->requests.theirs, relay->answers.theirs,
                               relay->receipts[1], relay->debug_requests.theirs, SNAPSHOT_ORDERS},
                              9};
    if (packet_send(handoff, text.data, text.size, &fds) < 0)
        return error_system(err, "cannot equip the engine");
    return 0;
}

static int open_channels(struct relay *relay, struct error *err)
{
    struct event_base *loop = relay->host.loop;
    for (size_t i = 0; i < COUNT_OF(relay->pipes); i++) {
        relay->pipes[i] = (struct output_pipe){i ? "stderr" : "stdout", on_text, relay};
        if (output_pipe_open(&relay->pipes[i], loop, err) < 0)
            return -1;
    }
    if (engine_socket_open(&relay->requests, loop, err) < 0 ||
        engine_socket_open(&relay->answers, loop, err) < 0 ||
        engine_socket_open(&relay->debug_requests, loop, err) < 0)
        return -1;
    if (packet_pair(relay->receipts) < 0)
        return error_system(err, "cannot make a socket for the engine");

    relay->engine_readable =
        event_new(loop, relay->requests.ours, EV_READ | EV_PERSIST, on_engine_readable, relay);
    event_add(relay->engine_readable, NULL);
    relay->host.link = link_new(loop, HOST_LINK, &HOST_HANDLERS, relay);
    AUTO_CLOSE int handoff = relay->interpreter ? -1 : TEMPLATE_HANDOFF;
    return handoff < 0 ? 0 : relay_equip(relay, handoff, err);
}

static int watch_children(struct relay *relay, struct error *err)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return error_system(err, "cannot watch for children");
    event_add(event_new(relay->host.loop, fd, EV_READ | EV_PERSIST, on_child, relay), NULL);
    return 0;
}

int relay_run(char *interpreter, struct error *err)
{
    /* Nothing here is freed: the jail ends with this function. */
    struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){
        .host = {.loop = event_base_new(), .session = xstrdup("")},
        .commands.host = &relay->host,
        .interpreter = interpreter,
        .status = -1,
    };
    if (!relay->host.loop)
        return error_system(err, "cannot make an event loop");
    interrupter_open(&relay->interrupter, relay->host.loop);
    for (char **variable = environ; *variable; variable++)
        strings_add(&relay->host.environment, *variable);
    if (watch_children(relay, err) < 0 || open_channels(relay, err) < 0)
        return -1;

    event_base_dispatch(relay->host.loop);
    link_flush(relay->host.link, FAREWELL_SECONDS);
    return relay->status;
}
