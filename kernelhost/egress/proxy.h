/*
 * A session's only way to the network: an HTTP and CONNECT proxy for --allow-host, and a plain
 * relay for each --allow-tcp. It runs on the supervisor's loop, listens inside the jail's network
 * namespace and connects from the host's. The process must ignore SIGPIPE. Each name lookup takes a
 * short-lived thread.
 */
#pragma once

#include <event2/event.h>

#include "base/packet.h"
#include "base/strings.h"

/* On the jail's own 127.0.0.1. */
#define PROXY_PORT 3128

/* Hears of every request once it is decided. `host` is borrowed, and needs no escaping. */
typedef void proxy_auditor(void *context, const char *host, unsigned port, bool allowed);

struct proxy;

/*
 * Takes the listeners: one on PROXY_PORT unless `hosts` is empty, then one for each of the forwards
 * that `tcp` gives.
 */
struct proxy *proxy_open(struct event_base *loop, struct descriptors *listeners,
                         const struct strings *hosts, const struct strings *tcp,
                         proxy_auditor *audit, void *context);

/* A relay can only hang up. This is why one last did, or NULL; the caller frees it. */
char *proxy_take_failure(struct proxy *proxy);

/* Closes every connection. */
void proxy_free(struct proxy **proxy);
