/*
 * Messages between init and the Python engine, over a SOCK_SEQPACKET pair.
 *
 * A packet is an 8-byte ticket and then link frames; frames too large for a packet come in a memory
 * file attached to it. A packet arrives whole or not at all, so threads, forked children and parked
 * checkpoints can all share the engine's end, and no signal or kill can leave half a message.
 * guest/python/kernelhost_engine/link.py is the other side.
 */
#pragma once

#include <event2/event.h>

#include "base/packet.h"
#include "protocol/message.h"

#define ENGINE_SOCKET_INLINE_MAX (64 * KIB)

struct engine_socket {
    int ours, theirs; /* init keeps both, since engines come and go */
    struct event *writable;
    struct message_queue waiting;
};

int engine_socket_open(struct engine_socket *box, struct event_base *loop, struct error *err);

/* Never blocks. */
void engine_socket_send(struct engine_socket *box, struct message *message);

/* Takes back everything that no engine has read. */
void engine_socket_recall(struct engine_socket *box);

/* Appends one packet's frames. False if none is waiting. The caller closes `attached`. */
bool engine_socket_receive(struct engine_socket *box, uint64_t *ticket, struct buffer *frames,
                           struct descriptors *attached);
