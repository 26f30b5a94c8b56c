/*
 * Bounds what strangers can make ZeroMQ hold. Anyone on the machine can reach a TCP port, and
 * libzmq keeps a multipart message until its last part, with no limit on their number and before a
 * signature can be checked. So the heap is watched, and when it has grown too far the connections
 * that have sent enough to be the cause are cut. An honest client among them reconnects by itself.
 */
#pragma once

#include <event2/event.h>

#include "protocol/zeromq_ports.h"

struct zeromq_guard;

/* Borrows the binding. */
struct zeromq_guard *zeromq_guard_new(struct event_base *loop,
                                      const struct zeromq_binding *binding);
void zeromq_guard_free(struct zeromq_guard **guard);
