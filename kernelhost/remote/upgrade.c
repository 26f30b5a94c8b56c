#include "kernelhost/remote/upgrade.h"

#include <strings.h>

#include "base/json_view.h"
#include "protocol/websocket_framing.h"

#define MAX_REFUSAL (64 * KIB)

void upgrade_request(struct buffer *out, const char *target, const char *headers,
                     struct websocket_token key)
{
    buffer_printf(out,
                  "GET %s HTTP/1.1\r\n%sConnection: Upgrade\r\nUpgrade: websocket\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
                  "Sec-WebSocket-Protocol: " FRAMING_V1_NAME "\r\n\r\n",
                  target, headers, key.text);
}

static struct bytes header_of(struct bytes head, const char *name)
{
    for (struct bytes line, key; bytes_split(&head, '\n', &line);)
        if (bytes_split(&line, ':', &key) && key.size == strlen(name) &&
            strncasecmp(key.data, name, key.size) == 0)
            return bytes_trim(line);
    return NO_BYTES;
}

enum upgrade_state upgrade_read_reply(struct bytes received, struct websocket_token key,
                                      struct response *response)
{
    const char *gap = memmem(received.data, received.size, "\r\n\r\n", 4);
    bool gives_up = received.size > MAX_REFUSAL;
    if (!gap || !bytes_start_with(received, "HTTP/1."))
        return gap || gives_up ? UPGRADE_REFUSED : UPGRADE_WAITING;
    struct bytes head = bytes_first(received, (size_t)(gap - received.data));
    struct bytes protocol = header_of(head, "Sec-WebSocket-Protocol");
    AUTO_FREE char *status = bytes_dup(bytes_first(bytes_after(head, strlen("HTTP/1.1 ")), 3));
    *response =
        (struct response){(unsigned)strtoul(status, NULL, 10), bytes_after(received, head.size + 4),
                          .v1 = bytes_is(protocol, FRAMING_V1_NAME)};
    if (response->status == 101 && websocket_lists(header_of(head, "Upgrade"), "websocket") &&
        websocket_lists(header_of(head, "Connection"), "upgrade") &&
        bytes_is(header_of(head, "Sec-WebSocket-Accept"), websocket_accept(key.text).text) &&
        header_of(head, "Sec-WebSocket-Extensions").size == 0 && (!protocol.data || response->v1))
        return UPGRADE_ACCEPTED;
    bool whole = (double)response->body.size >= scan_number(header_of(head, "Content-Length"), 0);
    return whole || gives_up ? UPGRADE_REFUSED : UPGRADE_WAITING;
}
