/*
 * The kernel's side of the five ZeroMQ channels, for any number of clients. It answers heartbeats
 * and greets iopub subscribers itself, and logs and drops what is malformed, badly signed or a
 * replay. It starts threads, so fork first.
 */
#pragma once

#include <event2/event.h>

#include "protocol/zeromq_ports.h"

struct zeromq;

/* A verified shell, control or stdin message. Both are borrowed; it must not free the server. */
typedef void zeromq_receiver(void *owner, struct bytes route, struct message *message);

/* Borrows the binding. */
struct zeromq *zeromq_serve(struct event_base *loop, struct zeromq_binding *binding,
                            zeromq_receiver *receive, void *owner, struct error *err);

/* What is unsent gets `linger` seconds to leave. */
void zeromq_close(struct zeromq **server, double linger);

/* For the last server of a process, which may be NULL: also waits for all that. */
void zeromq_free(struct zeromq **server, double linger);

/* On the message's own channel: to the client at `route`, or for iopub to all. */
void zeromq_send(struct zeromq *server, struct bytes route, const struct message *message);

/*
 * Nothing is dropped, so the sender must hold back while this is true, and ask again shortly.
 * Clients that take nothing for some seconds are disconnected here; live ones reconnect.
 */
bool zeromq_congested(struct zeromq *server);
