/* The HTTP server: libmicrohttpd, driven from the gateway's loop. */
#pragma once

#include "kernelhost/gateway/gateway.h"
#include "kernelhost/state/token.h"

/* Binds the port and reads the TLS key, which may both need root. It reads no request yet. */
struct http *http_open(struct gateway *gateway, struct error *err);
int http_start(struct http *http, struct error *err);

/* Where clients reach it, with the real port and the base path. */
const char *http_url(const struct http *http);

/* Cuts off the requests and sockets of that token, or with NULL all of them. */
void http_cut(struct http *http, const struct token *token);

/* Whether a reply is still owed or on its way, upgraded sockets aside. */
bool http_busy(const struct http *http);

/* Only once every request has been finished. */
void http_close(struct http **http);
