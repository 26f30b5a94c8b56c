/* The HTTP server: libmicrohttpd, driven from its owner's loop. It knows nothing of sessions. */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/state/settings.h"

struct http_handlers {
    /* Before the body: sets the request's token and share, if it has any. False once refused. */
    bool (*admit)(void *owner, struct request *request, const struct route *route);

    /* For the records. */
    void (*refused)(void *owner, const struct request *request, const struct refusal *refusal);
    void (*answered)(void *owner, const struct request *request, unsigned status, double seconds);
};

/* All of it is borrowed until http_close. */
struct http_service {
    struct event_base *loop;
    struct thread_pool *workers;
    const struct http_handlers *handlers;
    void *owner;
    const struct dialect *const *dialects;
    size_t dialect_count;
    struct gateway *gateway; /* for the dialects alone */
};

struct http;

/* Binds the port and reads the TLS key, which may both need root. It reads no request yet. */
struct http *http_open(const struct settings *settings, struct error *err);
int http_start(struct http *http, const struct http_service *service, struct error *err);

/* Where clients reach it, with the real port and the base path. */
const char *http_url(const struct http *http);

/* From now on, new requests are told that the server is stopping. */
void http_drain(struct http *http);

/* Cuts off the requests and sockets of that token and of those made from it; with NULL, all. */
void http_cut(struct http *http, const struct token *token);

/* Whether a reply is still owed or on its way, upgraded sockets aside. */
bool http_busy(const struct http *http);

/* Only once every request has been finished. */
void http_close(struct http **http);
