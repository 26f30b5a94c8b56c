/*
 * A connection to one session on a server that outlasts its sockets. Messages arrive once and in
 * order, both ways, across a network's or the server's absence.
 */
#pragma once

#include "kernelhost/remote/http_client.h"
#include "protocol/message.h"

struct reconnecting_socket;

struct reconnecting_options {
    const char *name;    /* the session is made if it does not exist */
    const char *profile; /* optional */
    bool fresh;          /* if it does exist, it is restarted first */
};

/* Handlers must not free the socket. */
struct reconnecting_handlers {
    void (*message)(void *owner, struct message *message);

    /* It has given up, and dropped what was unsent. The next reconnecting_send tries again. */
    void (*broken)(void *owner, const struct error *err);
};

/* All arguments are borrowed until reconnecting_free. */
struct reconnecting_socket *reconnecting_new(struct event_base *loop, struct server *server,
                                             const struct reconnecting_options *options,
                                             const struct reconnecting_handlers *handlers,
                                             void *owner);
void reconnecting_free(struct reconnecting_socket **remote_socket);

void reconnecting_send(struct reconnecting_socket *remote_socket, struct message *message);

/* Stops or resumes the delivery of messages. */
void reconnecting_pause(struct reconnecting_socket *remote_socket, bool paused);
