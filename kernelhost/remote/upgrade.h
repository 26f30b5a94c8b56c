/* A client's side of the WebSocket handshake, RFC 6455 4.1, as functions over bytes. */
#pragma once

#include "kernelhost/remote/http_client.h"
#include "protocol/websocket.h"

/* It offers no extension, and FRAMING_V1. `headers` are lines that each end in CRLF. */
void upgrade_request(struct buffer *out, const char *target, const char *headers,
                     struct websocket_token key);

enum upgrade_state {
    UPGRADE_WAITING,
    UPGRADE_ACCEPTED,
    UPGRADE_REFUSED, /* or not HTTP, if the status is 0 */
};

/* Judges all that has been received so far. The response's body is a view of it. */
enum upgrade_state upgrade_read_reply(struct bytes received, struct websocket_token key,
                                      struct response *response);
