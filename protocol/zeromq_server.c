#include "protocol/zeromq_server.h"

#include <fcntl.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "protocol/frame.h"
#include "protocol/zeromq_socket.h"

#define MAX_BACKLOG (32 * MIB)
#define MAX_STALL 5.0
#define MAX_WAITING_REQUESTS 256 /* for each client; past it ZeroMQ stops reading from that one */
#define MAX_LOGGED_DROPS 100

struct zeromq {
    struct event_base *loop;
    void *context;
    struct zeromq_binding *binding;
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
    int option; /* to switch on */
    int64_t max_frame;
} ROLES[PORT_COUNT] = {
    /* Without handover, a client that reconnects under its old identity is not heard. */
    [CHANNEL_SHELL] = {ZMQ_ROUTER, on_request, ZMQ_ROUTER_HANDOVER, FRAME_MAX},
    [CHANNEL_CONTROL] = {ZMQ_ROUTER, on_request, ZMQ_ROUTER_HANDOVER, FRAME_MAX},
    [CHANNEL_STDIN] = {ZMQ_ROUTER, on_request, ZMQ_ROUTER_HANDOVER, FRAME_MAX},
    /* Without verbose, only the first subscriber to a topic would be welcomed. */
    [CHANNEL_IOPUB] = {ZMQ_XPUB, on_subscription, ZMQ_XPUB_VERBOSE, 4 * KIB},
    [PORT_HEARTBEAT] = {ZMQ_ROUTER, on_heartbeat, ZMQ_ROUTER_HANDOVER, 64 * KIB},
};

static int open_port(struct zeromq *server, int port, struct error *err)
{
    const struct role *role = &ROLES[port];
    const struct connection *connection = &server->binding->connection;
    struct wire *wire =
        wire_new(server->loop, server->context, role->type, role->receive, server, err);
    if (!(server->wires[port] = wire))
        return -1;
    void *socket = wire_socket(wire);
    wire_set(wire, role->option, 1);
    wire_set(wire, ZMQ_RCVHWM, MAX_WAITING_REQUESTS);
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &role->max_frame, sizeof role->max_frame);
    if (connection->curve_secret[0] &&
        (zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) < 0 ||
         zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, connection->curve_secret,
                        sizeof connection->curve_secret) < 0))
        return error_system(err, "cannot use the CURVE key");

    /* ZeroMQ closes the listener with the socket, and we may need it for another. */
    AUTO_CLOSE int listener = fcntl(server->binding->listeners[port], F_DUPFD_CLOEXEC, 3);
    AUTO_FREE char *endpoint = connection_endpoint(connection, port);
    wire_set(wire, ZMQ_USE_FD, listener);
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
        .context = zmq_ctx_new(),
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
        zeromq_free(&server, 0);
    return server;
}

void zeromq_free(struct zeromq **variable, double linger)
{
    struct zeromq *server = TAKE(*variable);
    if (!server)
        return;
    for (int port = 0; port < PORT_COUNT; port++)
        wire_free(&server->wires[port], linger);
    if (server->context)
        TEMP_FAILURE_RETRY(zmq_ctx_term(server->context));
    signer_free(&server->signer);
    free(server);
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
