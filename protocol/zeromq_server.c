#include "protocol/zeromq_server.h"

#include <czmq.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "protocol/frame.h"
#include "protocol/zeromq_guard.h"
#include "protocol/zeromq_socket.h"

#define MAX_BACKLOG (32 * MIB)
#define MAX_STALL 5.0
#define MAX_WAITING_REQUESTS 256 /* for each client; past it ZeroMQ stops reading from that one */
#define MAX_LOGGED_DROPS 100

struct zeromq {
    struct event_base *loop;
    struct zeromq_binding *binding;
    struct zeromq_guard *guard;
    struct signer *signer;
    struct wire *wires[PORT_COUNT];
    zeromq_receiver *receive;
    void *owner;
    struct uuid session;
    unsigned drops;
    size_t last_backlog;
    double last_progress;
};

static void on_request(void *owner, struct wire *wire, const struct bytes *frames, size_t count)
{
    struct zeromq *server = owner;
    enum channel channel = CHANNEL_SHELL;
    while (server->wires[channel] != wire)
        channel++;
    struct error err;
    AUTO_BUFFER struct buffer route = {0};
    AUTO_MESSAGE struct message *message = envelope_open(channel, frames, count, server->signer,
                                                         server->binding->history, &route, &err);
    if (message)
        server->receive(server->owner, buffer_view(&route), message);
    else if (++server->drops <= MAX_LOGGED_DROPS)
        log_warning(NULL, "dropped a message on %s: %s%s", channel_name(channel), err.text,
                    server->drops == MAX_LOGGED_DROPS ? "; further drops are not logged" : "");
}

static void on_subscription(void *owner, struct wire *wire, const struct bytes *frames,
                            size_t count)
{
    struct zeromq *server = owner;
    if (count != 1 || !bytes_start_with(frames[0], "\x01") || frames[0].size > UINT8_MAX ||
        wire_backlog(wire) > MAX_BACKLOG)
        return;
    struct bytes topic = bytes_after(frames[0], 1);
    if (!utf8_valid(topic))
        return; /* a welcome could not name it */
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_BUFFER struct buffer route = {0};
    scan_quote(&quoted, topic);
    buffer_add_char(&route, (char)topic.size);
    buffer_add_bytes(&route, topic);
    AUTO_MESSAGE struct message *welcome =
        message_makef(CHANNEL_IOPUB, "iopub_welcome", server->session.text, NULL,
                      "{\"subscription\":%s}", quoted.data);
    wire_send(wire, server->signer, buffer_view(&route), welcome);
}

static void on_heartbeat(UNUSED void *owner, struct wire *wire, const struct bytes *frames,
                         size_t count)
{
    if (wire_backlog(wire) < MIB)
        wire_send_frames(wire, frames, count);
}

static const struct role {
    int type;
    wire_receiver *receive;
    void (*switch_on)(void *socket, int on);
    int max_frame;
} ROLES[PORT_COUNT] = {
    /* Without handover, a client that reconnects under its old identity is not heard. */
    [CHANNEL_SHELL] = {ZMQ_ROUTER, on_request, zsock_set_router_handover, FRAME_MAX},
    [CHANNEL_CONTROL] = {ZMQ_ROUTER, on_request, zsock_set_router_handover, FRAME_MAX},
    [CHANNEL_STDIN] = {ZMQ_ROUTER, on_request, zsock_set_router_handover, FRAME_MAX},
    /* Without verbose, only the first subscriber to a topic would be welcomed. */
    [CHANNEL_IOPUB] = {ZMQ_XPUB, on_subscription, zsock_set_xpub_verbose, 4 * KIB},
    [PORT_HEARTBEAT] = {ZMQ_ROUTER, on_heartbeat, zsock_set_router_handover, 64 * KIB},
};

/* The keys come from a user's file, and czmq asserts that they are sound. */
static int use_curve(void *socket, const struct connection *connection, struct error *err)
{
    uint8_t public_key[32], secret_key[32];
    if (!zsys_has_curve())
        return error_set(err, "this machine's ZeroMQ was built without CURVE");
    if (!zmq_z85_decode(public_key, connection->curve_public) ||
        !zmq_z85_decode(secret_key, connection->curve_secret))
        return error_usage(err, "the CURVE keys in the connection file are not Z85 text");
    AUTO(zcert_destroy) zcert_t *keys = zcert_new_from(public_key, secret_key);
    zcert_apply(keys, socket);
    zsock_set_curve_server(socket, 1);
    return 0;
}

static int open_port(struct zeromq *server, int port, struct error *err)
{
    const struct role *role = &ROLES[port];
    const struct connection *connection = &server->binding->connection;
    struct wire *wire = wire_new(server->loop, role->type, role->receive, server, err);
    if (!(server->wires[port] = wire))
        return -1;
    void *socket = wire_socket(wire);
    role->switch_on(socket, 1);
    zsock_set_rcvhwm(socket, MAX_WAITING_REQUESTS);
    zsock_set_maxmsgsize(socket, role->max_frame);
    if (connection->curve_secret[0] && use_curve(socket, connection, err) < 0)
        return -1;

    /* ZeroMQ closes the listener with the socket, and we may need it for another. */
    AUTO_CLOSE int listener = fcntl(server->binding->listeners[port], F_DUPFD_CLOEXEC, 3);
    AUTO_FREE char *endpoint = connection_endpoint(connection, port);
    if (listener >= 0)
        zsock_set_use_fd(socket, listener);
    if (listener < 0 || zmq_bind(socket, endpoint) < 0)
        return error_system(err, "cannot serve %s", endpoint);
    take_fd(&listener);
    return 0;
}

struct zeromq *zeromq_serve(struct event_base *loop, struct zeromq_binding *binding,
                            zeromq_receiver *receive, void *owner, struct error *err)
{
    struct zeromq *server = xmalloc(sizeof *server);
    *server = (struct zeromq){
        .loop = loop,
        .binding = binding,
        .signer = signer_new(binding->connection.scheme, bytes_of(binding->connection.key), err),
        .receive = receive,
        .owner = owner,
        .session = uuid_new(),
    };
    bool good = server->signer;
    for (int port = 0; good && port < PORT_COUNT; port++)
        good = open_port(server, port, err) == 0;
    if (!good)
        zeromq_close(&server, 0);
    else if (!binding->connection.ipc)
        server->guard = zeromq_guard_new(loop, binding);
    return server;
}

void zeromq_close(struct zeromq **variable, double linger)
{
    struct zeromq *server = TAKE(*variable);
    if (!server)
        return;
    for (int port = 0; port < PORT_COUNT; port++)
        wire_free(&server->wires[port], linger);
    zeromq_guard_free(&server->guard);
    signer_free(&server->signer);
    free(server);
}

void zeromq_free(struct zeromq **server, double linger)
{
    zeromq_close(server, linger);
    wires_finish();
}

void zeromq_send(struct zeromq *server, struct bytes route, const struct message *message)
{
    AUTO_BUFFER struct buffer topic = {0};
    if (message->channel == CHANNEL_IOPUB) {
        buffer_add_char(&topic, (char)message->type.size);
        buffer_add_bytes(&topic, message->type);
        route = buffer_view(&topic);
    }
    if (message->channel != CHANNEL_HOST && server->wires[message->channel])
        wire_send(server->wires[message->channel], server->signer, route, message);
}

bool zeromq_congested(struct zeromq *server)
{
    int fullest = 0;
    size_t backlog = 0;
    for (int port = 0; port < PORT_HEARTBEAT; port++) {
        size_t size = server->wires[port] ? wire_backlog(server->wires[port]) : 0;
        fullest = size > backlog ? port : fullest;
        backlog = MAX(size, backlog);
    }
    bool moving = backlog != server->last_backlog;
    server->last_backlog = backlog;
    if (backlog <= MAX_BACKLOG)
        return false;
    if (moving)
        server->last_progress = clock_now();
    if (clock_now() - server->last_progress < MAX_STALL)
        return true;

    /* ZeroMQ cannot drop one peer, so the socket is replaced. */
    log_warning(NULL, "a client stopped reading %s and was disconnected", channel_name(fullest));
    struct error err;
    wire_free(&server->wires[fullest], 0);
    if (open_port(server, fullest, &err) < 0)
        log_error(NULL, "%s", err.text);
    return false;
}
