/*
 * A connection that libcurl has made, through any proxy and TLS, as a plain socket. The libcurl of
 * current distributions is built without WebSockets, so those are spoken over this.
 */
#pragma once

#include <event2/event.h>

#include "kernelhost/remote/curl.h"

struct tunnel;

/*
 * Borrows a handle that has connected with CURLOPT_CONNECT_ONLY. The caller owns `*socket`.
 * `closed` is called from the loop once either side has ended. NULL sets errno.
 */
struct tunnel *tunnel_new(struct event_base *loop, CURL *handle, int *socket,
                          void (*closed)(void *owner), void *owner);
void tunnel_free(struct tunnel **tunnel);
