/*
 * A connection to one session on a server that outlasts its sockets. Messages arrive once and in
 * order, both ways, across a network's or the server's absence.
 */
#pragma once

#include "kernelhost/remote/http_client.h"
#include "protocol/message.h"

struct tether;

struct tether_wish {
    const char *name;    /* the session is made if it does not exist */
    const char *profile; /* optional */
    bool fresh;          /* if it does exist, it is restarted first */
};

/* Handlers must not free the tether. */
struct tether_handlers {
    void (*message)(void *owner, struct message *message);

    /* It has given up, and dropped what was unsent. The next tether_send tries again. */
    void (*broken)(void *owner, const struct error *err);
};

/* All arguments are borrowed until tether_free. */
struct tether *tether_new(struct event_base *loop, struct server *server,
                          const struct tether_wish *wish, const struct tether_handlers *handlers,
                          void *owner);
void tether_free(struct tether **tether);

void tether_send(struct tether *tether, struct message *message);

/* Stops or resumes the delivery of messages. */
void tether_pause(struct tether *tether, bool paused);
