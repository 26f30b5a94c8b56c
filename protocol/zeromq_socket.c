#include "protocol/zeromq_socket.h"

#include <czmq.h>
#include <stdatomic.h>

#include "base/log.h"

#define MESSAGES_PER_TURN 64

/* Shared with ZeroMQ's thread, which frees what it has sent, and so may outlive the wire. */
struct backlog {
    atomic_size_t bytes; /* one more while the wire lives */
};

/* A copy of a frame in ZeroMQ's hands. */
struct sent_frame {
    struct backlog *backlog;
    size_t cost;
    char data[];
};

struct wire {
    void *socket;
    struct event *signalled, *again;
    struct backlog *backlog;
    wire_receiver *receive;
    void *owner;
};

static void backlog_release(struct backlog *backlog, size_t bytes)
{
    if (atomic_fetch_sub(&backlog->bytes, bytes) == bytes)
        free(backlog);
}

static void sent_frame_release(UNUSED void *data, void *argument)
{
    struct sent_frame *sent = argument;
    backlog_release(sent->backlog, sent->cost);
    free(sent);
}

static bool receive_one(struct wire *wire)
{
    AUTO_FREE zmq_msg_t *held = NULL;
    size_t count = 0;
    bool too_many = false;
    for (bool more = true; more;) {
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        if (TEMP_FAILURE_RETRY(zmq_msg_recv(&frame, wire->socket, ZMQ_DONTWAIT)) < 0)
            break;
        more = zmq_msg_more(&frame);
        too_many = count == ENVELOPE_MAX_FRAMES;
        if (!too_many) {
            zmq_msg_t *slot = APPEND(held, count);
            zmq_msg_init(slot);
            zmq_msg_move(slot, &frame);
        }
        zmq_msg_close(&frame);
    }
    if (count == 0)
        return false;

    AUTO_FREE struct bytes *frames = xcalloc(count, sizeof *frames);
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct bytes){zmq_msg_data(&held[i]), zmq_msg_size(&held[i])};
    if (too_many)
        log_warning(NULL, "dropped a message of more than %d frames", ENVELOPE_MAX_FRAMES);
    else
        wire->receive(wire->owner, wire, frames, count);
    for (size_t i = 0; i < count; i++)
        zmq_msg_close(&held[i]);
    return true;
}

static bool has_input(struct wire *wire)
{
    int events = 0;
    size_t size = sizeof events;
    TEMP_FAILURE_RETRY(zmq_getsockopt(wire->socket, ZMQ_EVENTS, &events, &size));
    return events & ZMQ_POLLIN;
}

/*
 * ZMQ_FD signals a change, not a level, and a send can swallow the signal. So ZMQ_EVENTS is asked
 * again after every send and every full turn, from a timer, which lets the loop poll in between.
 */
static void look_again(struct wire *wire)
{
    if (!evtimer_pending(wire->again, NULL))
        evtimer_add(wire->again, &(struct timeval){0});
}

static void on_signal(UNUSED int fd, UNUSED short what, void *argument)
{
    struct wire *wire = argument;
    for (int i = 0; i < MESSAGES_PER_TURN; i++)
        if (!has_input(wire) || !receive_one(wire))
            return;
    look_again(wire);
}

void wire_drain(struct wire *wire)
{
    while (has_input(wire) && receive_one(wire))
        ;
}

struct wire *wire_new(struct event_base *loop, int type, wire_receiver *receive, void *owner,
                      struct error *err)
{
    zsys_handler_set(NULL); /* or czmq would take SIGINT and SIGTERM */

    /* zsock_new aborts where descriptors have run out; zsock's options take a bare socket too. */
    void *socket = zsys_socket(type, __FILE__, __LINE__);
    if (!socket) {
        error_system(err, "cannot make a ZeroMQ socket");
        return NULL;
    }
    struct wire *wire = xmalloc(sizeof *wire);
    *wire = (struct wire){
        .socket = socket,
        .signalled = event_new(loop, zsock_fd(socket), EV_READ | EV_PERSIST, on_signal, wire),
        .again = evtimer_new(loop, on_signal, wire),
        .backlog = xmalloc(sizeof *wire->backlog),
        .receive = receive,
        .owner = owner,
    };
    atomic_init(&wire->backlog->bytes, 1);
    zsock_set_sndhwm(socket, 0);
    zsock_set_rcvhwm(socket, 0);
    event_add(wire->signalled, NULL);
    look_again(wire);
    return wire;
}

void wire_free(struct wire **variable, double linger)
{
    struct wire *wire = TAKE(*variable);
    if (!wire)
        return;
    event_free(wire->signalled);
    event_free(wire->again);
    zsock_set_linger(wire->socket, (int)(linger * 1e3));
    zsys_close(wire->socket, __FILE__, __LINE__);
    backlog_release(wire->backlog, 1);
    free(wire);
}

void *wire_socket(const struct wire *wire)
{
    return wire->socket;
}

void wires_finish(void)
{
    zsys_shutdown();
}

static void send_frame(struct wire *wire, struct bytes data, bool more)
{
    struct sent_frame *sent = xmalloc(sizeof *sent + data.size);
    *sent = (struct sent_frame){wire->backlog, sizeof *sent + 2 * sizeof(zmq_msg_t) + data.size};
    if (data.size)
        memcpy(sent->data, data.data, data.size);
    atomic_fetch_add(&wire->backlog->bytes, sent->cost);

    zmq_msg_t frame;
    if (zmq_msg_init_data(&frame, sent->data, data.size, sent_frame_release, sent) < 0)
        abort(); /* out of memory, half way through a message */
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    if (TEMP_FAILURE_RETRY(zmq_msg_send(&frame, wire->socket, flags)) < 0)
        zmq_msg_close(&frame);
}

void wire_send_frames(struct wire *wire, const struct bytes *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        send_frame(wire, frames[i], i + 1 < count);
    look_again(wire);
}

void wire_send(struct wire *wire, struct signer *signer, struct bytes route,
               const struct message *message)
{
    struct signature signature = signer_sign(signer, message->parts);
    for (struct bytes frame; route_next(&route, &frame);)
        send_frame(wire, frame, true);
    send_frame(wire, BYTES(ENVELOPE_DELIMITER), true);
    send_frame(wire, bytes_of(signature.text), true);
    wire_send_frames(wire, message->parts, message->count);
}

size_t wire_backlog(const struct wire *wire)
{
    return atomic_load(&wire->backlog->bytes) - 1;
}
