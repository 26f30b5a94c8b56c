/* Those who talk to a session: sockets that speak link frames, and sets of ZeroMQ channels. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"
#include "protocol/zeromq_server.h"

struct client {
    TAILQ_ENTRY(client) entry;
    struct supervisor *supervisor;
    struct link *link; /* NULL for ZeroMQ, and for a named client that is away */
    struct zeromq *zeromq;
    struct zeromq_binding *binding; /* if made by `connect` */
    char *name;                     /* from `attach`, or `connect`'s owner */
    bool owner, hears_all, watches;
    struct message_queue awaited; /* commands that the keeper has yet to carry out */

    /* For a named socket: what it has not acknowledged. */
    struct message_queue kept;
    uint64_t acknowledged;
    size_t dropped;
};

int clients_set_up(struct supervisor *s, struct error *err);

/* Sends what is unsent, within reason, and closes everything. */
void clients_close(struct supervisor *s);

/* `client` may be NULL, for one that has left. `route` is for ZeroMQ. */
void client_send(struct client *client, struct bytes route, struct message *message);

/* iopub: to those that hear all, and to `asker`, which may be NULL. */
void clients_broadcast(struct supervisor *s, struct client *asker, struct message *message);

/* A host-channel notice, to those that watch. */
void clients_notify(struct supervisor *s, const char *type, const char *format, ...) PRINTF(3, 4);

void client_attach(struct client *client, const struct message *attach);
void client_acknowledge(struct client *client, const struct message *ack);

/* ZeroMQ channels for an owner of the gateway's choosing; asking again gives the same ones. */
const struct connection *clients_connect(struct supervisor *s, const char *owner,
                                         struct error *err);
void clients_disconnect(struct supervisor *s, const char *owner);
