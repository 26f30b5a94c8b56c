/*
 * TLS, as a relay between each client and one end of a socket pair.
 *
 * libmicrohttpd has TLS of its own, but in the versions that distributions carry it passes an
 * upgraded connection through a buffer of eight bytes: one picture would hold the loop for a
 * second.
 */
#pragma once

#include <event2/event.h>
#include <sys/socket.h>

#include "base/error.h"

struct tls;

/* Reads both PEM files, which may need root. */
struct tls *tls_new(const char *certificate, const char *key, struct error *err);
void tls_free(struct tls **tls);

/* Takes a socket that carries one client's clear text. Closing it ends the connection. */
typedef void tls_accepted(void *owner, int socket, const struct sockaddr *address, socklen_t size);

/* Takes the listening socket. */
void tls_serve(struct tls *tls, struct event_base *loop, int listener, tls_accepted *accepted,
               void *owner);

/* Whether the end of some reply is still on its way. */
bool tls_busy(const struct tls *tls);
