/*
 * The inside of the HTTP server. An exchange is one request with two owners: libmicrohttpd, for as
 * long as `connection` is set, and a route, for as long as `held` is. The last to let go frees it,
 * once no write to disk holds its reply either.
 *
 * libmicrohttpd calls exchange_step for the head, for each piece of the body and for the body's
 * end, and takes a response only at the first or the last. So a reply is parked in `response`, and
 * a connection with nothing to do is suspended until there is.
 */
#pragma once

#include <microhttpd.h>

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/http/server.h"

struct http {
    const struct settings *settings;
    struct http_service service;
    int listener;
    bool loopback, draining;
    char *url;
    struct tls *tls; /* or NULL */
    struct MHD_Daemon *daemon;
    struct event *readable, *timer;
    uint64_t connections;
    struct share strangers;
    const struct share *served;      /* most recently */
    double changed_hands;            /* when that was last another */
    LIST_HEAD(, share) connected;    /* those that hold any */
    LIST_HEAD(, exchange) exchanges; /* that have a connection */
    void **states;                   /* one for each dialect */
};

enum phase {
    PHASE_NEW,
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_WHOLE,
    PHASE_ANSWERED,
};

struct exchange {
    struct request request; /* first, so that one is the other */
    struct http *http;
    struct MHD_Connection *connection;
    struct peer *peer; /* for as long as `connection` */
    int socket;
    enum phase phase;
    const struct route *route;
    double began;
    char *method, *path;
    bool has_nul;
    bool held, suspended, paused, cut, watched;
    atomic_bool abandoned;

    unsigned unsynced;     /* writes that the reply waits for */
    struct error *failure; /* of one of them */

    const struct request_handlers *handlers;
    void *context;
    struct event *hangup;
    struct event *rest; /* until its turn */
    bool has_turn;

    struct strings headers; /* names and values in turn */
    struct MHD_Response *response;
    struct buffer reply; /* that it borrows */
    unsigned status;
    uint64_t discarded; /* of a body that came after its refusal */
    struct buffer backlog;
    size_t sent;   /* of the backlog */
    size_t depth;  /* of the body's JSON */
    size_t parsed; /* what that takes as a tree */
    size_t kept;   /* by the route */
    size_t weight; /* its part of the share's `buffered` */
    struct MHD_UpgradeResponseHandle *upgrade;
    LIST_ENTRY(exchange) peers;
};

static inline struct exchange *exchange_of(const struct request *request)
{
    return (struct exchange *)request;
}

static inline size_t exchange_max_body(const struct exchange *exchange)
{
    return exchange->request.token ? REQUEST_MAX_BODY : REQUEST_MAX_ANONYMOUS_BODY;
}

static inline bool exchange_streams_body(const struct exchange *exchange)
{
    return exchange->route && exchange->route->flags & ROUTE_STREAM_BODY;
}

/* exchange.c */
struct exchange *exchange_new(struct http *http, struct MHD_Connection *connection);
enum MHD_Result exchange_step(struct exchange *exchange, const char *data, size_t *size);
void exchange_disconnected(struct exchange *exchange);
void exchange_cut(struct exchange *exchange);

/* Has the client's leaving noticed even while nothing is being sent to it. */
void exchange_watch_hangup(struct exchange *exchange);

/* Parks the response, which it takes, with the headers added so far. */
void exchange_answer(struct exchange *exchange, unsigned status, const char *type,
                     struct MHD_Response *response);
void exchange_finish(struct exchange *exchange);

/* reply.c: parks the refusal that fits the error, in place of any response. */
void exchange_answer_failure(struct exchange *exchange, const struct error *err);

/* share.c: brings the client's count of buffered bytes up to date. False if it is too high. */
bool exchange_weigh(struct exchange *exchange);

/* Notes who is being served, for the next. */
void exchange_count_as_served(const struct exchange *exchange);

/* Notes what the whole body will take as a tree. False if it has too many values. */
bool exchange_weigh_as_json(struct exchange *exchange);

/* connections.c: a peer is one connection, and has one exchange at a time. */
struct peer *peer_new(struct http *http, int socket);
void peer_free(struct peer *peer);
void peer_begin(struct peer *peer, struct exchange *exchange);
void peer_end(struct peer *peer);

/* Counts the connection for a request with a token. False if there is no place for it. */
bool peer_claim_place(struct peer *peer, const struct request *request);
bool peer_is_surplus(const struct peer *peer);

/* routing.c: checks the head, and either sets `route` or answers. */
void exchange_route(struct exchange *exchange);
void exchange_refuse_size(struct exchange *exchange);
void exchange_refuse_weight(struct exchange *exchange);

/* server.c: has the daemon run on this turn of the loop. */
void http_wake(struct http *http);

/* listener.c */
int listener_open(struct http *http, struct error *err);
bool host_is_address(struct bytes host);
struct bytes host_without_port(struct bytes authority);
