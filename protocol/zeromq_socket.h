/*
 * One ZeroMQ socket on a libevent loop. Its queues have no high-water mark, because ZeroMQ would
 * drop silently at one; the owner bounds them by wire_backlog instead.
 */
#pragma once

#include <event2/event.h>

#include "protocol/envelope.h"

struct wire;

/* The frames are borrowed. It must not free the wire. */
typedef void wire_receiver(void *owner, struct wire *wire, const struct bytes *frames,
                           size_t count);

struct wire *wire_new(struct event_base *loop, int type, wire_receiver *receive, void *owner,
                      struct error *err);

/* What is unsent gets `linger` seconds to leave, which wires_finish waits for. */
void wire_free(struct wire **wire, double linger);

/* For a process that has freed its last wire, and is about to exit. */
void wires_finish(void);

/* For zmq_bind, zmq_connect and czmq's zsock_set functions. */
void *wire_socket(const struct wire *wire);

void wire_send_frames(struct wire *wire, const struct bytes *frames, size_t count);

/* `route` is as envelope_open gave it. */
void wire_send(struct wire *wire, struct signer *signer, struct bytes route,
               const struct message *message);

/* Bytes that have been sent and that the slowest peer has not taken. */
size_t wire_backlog(const struct wire *wire);

/* Receives what is waiting now, without the loop. */
void wire_drain(struct wire *wire);
