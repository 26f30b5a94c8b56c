/* A kernelhost server, as its clients reach it through libcurl: one exchange on each connection. */
#pragma once

#include <event2/bufferevent.h>

#include "base/buffer.h"
#include "base/error.h"

#define TOKEN_VARIABLE "KERNELHOST_TOKEN"

struct server;

/*
 * `url` is http[s]://HOST[:PORT][/PATH], and the token comes from TOKEN_VARIABLE. Certificates are
 * checked against the system's authorities, or SSL_CERT_FILE, which is read here. An https server
 * on another machine is reached through https_proxy, unless no_proxy names it.
 */
struct server *server_new(struct event_base *loop, const char *url, struct error *err);
void server_free(struct server **server);

struct question {
    const char *method;
    const char *path;    /* beneath the URL's */
    const char *headers; /* optional lines, each ending in CRLF */
    struct bytes body;   /* optional JSON */
    bool upgrade;        /* to a WebSocket that offers FRAMING_V1 */
    bool patient;        /* the reply may take any time */
};

/* Borrowed, except that the callback takes `stream`. */
struct response {
    unsigned status;            /* 0 if none came */
    struct bytes body;          /* after an upgrade: what was read past the head */
    struct bufferevent *stream; /* after an upgrade */
    bool v1;
};

/* Called once, from the loop. `err` is a sentence for the user, and NULL for 101 and 2xx. */
typedef void http_call_done(void *context, const struct response *response,
                            const struct error *err);

struct http_call;

/* The call frees itself before `done` runs. */
struct http_call *http_call_start(struct server *server, const struct question *question,
                                  http_call_done *done, void *context);
void http_call_cancel(struct http_call **http);
