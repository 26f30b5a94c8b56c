/*
 * The bridge runs inside the jail. It starts any Jupyter kernel and relays between the link and
 * that kernel's ZeroMQ sockets, so that the host never speaks ZeroMQ to code it does not trust.
 *
 *     bridge signal|message ARGV...
 */
#include <czmq.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/log.h"
#include "base/random.h"
#include "base/timer.h"
#include "guest/bridge/kernel.h"
#include "protocol/link.h"
#include "protocol/stream.h"
#include "protocol/zeromq_socket.h"
#include "sandbox/linux.h"

#define LINK_FD 3
#define CHANNELS (CHANNEL_IOPUB + 1)

/* Below the ephemeral range, on a loopback that nothing else has seen yet. */
#define FIRST_PORT 30001

#define RECONNECT_MS 4
#define NUDGE_INTERVAL 0.01

struct bridge {
    struct event_base *loop;
    char **argv;
    bool interrupt_by_message;
    pid_t kernel;
    struct link *link;
    struct signer *signer;
    struct wire *wires[CHANNELS];
    struct uuid session;  /* of our own requests, whose answers are not relayed */
    struct message *info; /* the kernel's first kernel_info_reply */
    struct event *nudge;
    bool subscribed, ready;
    int status;
};

static void ask(struct bridge *bridge, enum channel channel, const char *type)
{
    AUTO_MESSAGE struct message *request =
        message_make(channel, type, bridge->session.text, NULL, BYTES("{}"));
    wire_send(bridge->wires[channel], bridge->signer, NO_BYTES, request);
}

static void on_nudge(UNUSED int fd, UNUSED short what, void *bridge)
{
    ask(bridge, CHANNEL_SHELL, "kernel_info_request");
}

/* A subscriber misses all that was published before it joined, so ask until iopub is heard. */
static void follow_start(struct bridge *bridge, struct message *message)
{
    bridge->subscribed |= message->channel == CHANNEL_IOPUB;
    if (message_is(message, "kernel_info_reply")) {
        if (!bridge->info)
            bridge->info = message_retain(message);
        timer_start(bridge->nudge, NUDGE_INTERVAL);
    }
    if (!bridge->info || !bridge->subscribed)
        return;
    bridge->ready = true;
    evtimer_del(bridge->nudge);
    AUTO_FREE char *session = scan_dup(scan_get(bridge->info->parts[PART_HEADER], "session"));
    AUTO_MESSAGE struct message *ready =
        message_makef(CHANNEL_HOST, "ready", session ? session : "", NULL,
                      "{\"checkpoints\":false,\"kernel_info\":%.*s}",
                      BYTES_ARG(bridge->info->parts[PART_CONTENT]));
    link_send(bridge->link, ready);
}

static void report_drop(struct bridge *bridge, const struct error *why)
{
    AUTO_BUFFER struct buffer reason = {0};
    scan_quote(&reason, bytes_of(why->text));
    AUTO_MESSAGE struct message *notice = message_makef(
        CHANNEL_HOST, "dropped", bridge->session.text, NULL, "{\"reason\":%s}", reason.data);
    link_send(bridge->link, notice);
}

static void relay(void *owner, struct message *message)
{
    struct bridge *bridge = owner;
    if (!bridge->ready)
        follow_start(bridge, message);
    else if (!scan_equals(scan_get(message->parts[PART_PARENT], "session"), bridge->session.text))
        link_send(bridge->link, message);
}

/* So that the host is at work on one piece while the next is cut. */
static void relay_piece(void *bridge, struct message *piece)
{
    relay(bridge, piece);
    link_flush(((struct bridge *)bridge)->link, 0);
}

/* The JSON frames of a well-signed stream that must be relayed in pieces, or NULL. */
static const struct bytes *long_stream(struct bridge *bridge, const struct bytes *frames,
                                       size_t count)
{
    if (count <= PART_BUFFERS || !stream_is_long(frames + count - PART_BUFFERS))
        return NULL;
    const struct bytes *parts = frames + count - PART_BUFFERS;
    struct signature expected = signer_sign(bridge->signer, parts);
    return signature_matches(&expected, parts[-1]) ? parts : NULL;
}

static void on_kernel(void *owner, struct wire *wire, const struct bytes *frames, size_t count)
{
    struct bridge *bridge = owner;
    enum channel channel = CHANNEL_SHELL;
    while (bridge->wires[channel] != wire)
        channel++;
    /* A prompt or a reply should not overtake the output that was published before it. */
    if (channel != CHANNEL_IOPUB)
        wire_drain(bridge->wires[CHANNEL_IOPUB]);

    struct error err;
    const struct bytes *parts =
        channel == CHANNEL_IOPUB ? long_stream(bridge, frames, count) : NULL;
    if (parts) {
        if (stream_split(parts, relay_piece, bridge, &err) < 0)
            report_drop(bridge, &err);
        return;
    }
    AUTO_MESSAGE struct message *message =
        envelope_open(channel, frames, count, bridge->signer, NULL, NULL, &err);
    if (message)
        relay(bridge, message);
    else
        report_drop(bridge, &err);
}

static void on_kernel_exit(UNUSED int fd, UNUSED short what, void *owner)
{
    struct bridge *bridge = owner;
    bridge->status = kernel_reap(bridge->kernel);
    for (int channel = 0; channel < CHANNELS; channel++)
        wire_drain(bridge->wires[channel]);
    link_flush(bridge->link, 2);
    event_base_loopbreak(bridge->loop);
}

static int connect_all(struct bridge *bridge, const struct connection *connection,
                       struct error *err)
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        bool iopub = channel == CHANNEL_IOPUB;
        struct wire *wire =
            wire_new(bridge->loop, iopub ? ZMQ_SUB : ZMQ_DEALER, on_kernel, bridge, err);
        if (!(bridge->wires[channel] = wire))
            return -1;
        /* The kernel addresses a prompt on stdin to the identity that it saw on shell. */
        if (iopub)
            zsock_set_subscribe(wire_socket(wire), "");
        else
            zsock_set_identity(wire_socket(wire), "bridge");
        zsock_set_reconnect_ivl(wire_socket(wire), RECONNECT_MS);
        AUTO_FREE char *endpoint = connection_endpoint(connection, channel);
        if (zmq_connect(wire_socket(wire), endpoint) < 0)
            return error_system(err, "cannot connect to %s", endpoint);
    }
    return 0;
}

static int start(struct bridge *bridge, struct error *err)
{
    struct connection connection = connection_on_loopback();
    for (int i = 0; i < PORT_COUNT; i++)
        connection.ports[i] = FIRST_PORT + i;
    bridge->kernel = kernel_spawn(bridge->argv, &connection, err);
    if (bridge->kernel < 0)
        return -1;
    int watch = linux_pidfd_open(bridge->kernel);
    if (watch < 0)
        return error_system(err, "cannot watch the kernel");
    event_base_once(bridge->loop, watch, EV_READ, on_kernel_exit, bridge, NULL);

    bridge->signer = signer_new(connection.scheme, bytes_of(connection.key), err);
    if (!bridge->signer || connect_all(bridge, &connection, err) < 0)
        return -1;
    ask(bridge, CHANNEL_SHELL, "kernel_info_request");
    return 0;
}

static void interrupt(struct bridge *bridge)
{
    if (bridge->interrupt_by_message)
        ask(bridge, CHANNEL_CONTROL, "interrupt_request");
    else
        kill(-bridge->kernel, SIGINT);
}

static void on_host(void *owner, struct message *message)
{
    struct bridge *bridge = owner;
    if (!bridge->kernel && message_is(message, "configure")) {
        struct error err;
        kernel_configure(message);
        if (start(bridge, &err) < 0)
            _exit(error_report(&err));
    } else if (bridge->ready && message->channel < CHANNEL_IOPUB) {
        wire_send(bridge->wires[message->channel], bridge->signer, NO_BYTES, message);
    } else if (bridge->ready && message_is(message, "interrupt")) {
        interrupt(bridge);
    }
}

static void on_host_gone(void *owner, UNUSED const struct error *err)
{
    event_base_loopbreak(((struct bridge *)owner)->loop);
}

int main(int argc, char **argv)
{
    static const struct link_handlers handlers = {.message = on_host, .closed = on_host_gone};
    if (argc < 3 || fcntl(LINK_FD, F_SETFD, FD_CLOEXEC) < 0) {
        log_error(NULL, "the bridge is started by a jail's init");
        return ERROR_USAGE;
    }
    struct bridge bridge = {
        .loop = event_base_new(),
        .argv = argv + 2,
        .interrupt_by_message = same(argv[1], "message"),
        .session = uuid_new(),
    };
    bridge.link = link_new(bridge.loop, LINK_FD, &handlers, &bridge);
    bridge.nudge = evtimer_new(bridge.loop, on_nudge, &bridge);
    event_base_dispatch(bridge.loop);
    _exit(bridge.status); /* ZeroMQ's threads are still running */
}
