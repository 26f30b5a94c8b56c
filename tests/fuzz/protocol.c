/* What arrives on a link, a ZeroMQ socket or a WebSocket, and connection files. */
#include "tests/fuzz/fuzz.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "kernelhost/gateway/dialects/jupyter/client_limits.h"
#include "protocol/connection.h"
#include "protocol/envelope.h"
#include "protocol/frame.h"
#include "protocol/websocket.h"

#define MAX_LINES 32

static void through_a_link(const struct message *message)
{
    AUTO_BUFFER struct buffer frame = {0};
    struct error err;
    size_t size;
    frame_encode(&frame, message);
    REQUIRE(frame_measure(frame.data, &size, &err) == 0);
    REQUIRE(size == frame.size && size == frame_size(message));
    AUTO_MESSAGE struct message *again = frame_decode(buffer_view(&frame), &err);
    REQUIRE(again && same_message(message, again));
}

/* The legacy framing respells the JSON, so only its second trip must change nothing. */
static void through_a_websocket(const struct message *message, enum framing framing)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    struct error err;
    framing_encode(&first, framing, message);
    REQUIRE(framing_is_binary(framing, message) || is_strict_json(buffer_view(&first)));
    AUTO_MESSAGE struct message *again = framing_decode(framing, buffer_view(&first), &err);
    if (framing == FRAMING_V1)
        REQUIRE(again && same_message(message, again));
    if (!again) /* repairs can make a name or a nesting too long */
        return;
    REQUIRE(again->channel == message->channel && again->count == message->count);
    framing_encode(&second, framing, again);
    REQUIRE(bytes_equal(buffer_view(&first), buffer_view(&second)));
}

static void through_every_codec(const struct message *message)
{
    through_a_link(message);
    if (message->channel == CHANNEL_HOST)
        return;
    through_a_websocket(message, FRAMING_LEGACY);
    through_a_websocket(message, FRAMING_V1);
}

FUZZ_TARGET(frame)
{
    struct error err;
    size_t size;
    if (input.size < FRAME_PREFIX || frame_measure(input.data, &size, &err) < 0)
        return;
    REQUIRE(size >= FRAME_PREFIX && size <= FRAME_MAX);
    AUTO_MESSAGE struct message *message = frame_decode(bytes_first(input, size), &err);
    if (message)
        through_every_codec(message);
}

/* Each line is a frame. */
FUZZ_TARGET(envelope)
{
    struct bytes frames[MAX_LINES];
    size_t count = 0;
    while (input.size && count < MAX_LINES)
        frames[count++] = take_line(&input);

    struct error err;
    AUTO(signer_free) struct signer *open = signer_new("hmac-sha256", BYTES(""), &err);
    AUTO_BUFFER struct buffer route = {0};
    AUTO_MESSAGE struct message *message =
        envelope_open(CHANNEL_SHELL, frames, count, open, NULL, &route, &err);
    if (!message)
        return;
    through_every_codec(message);
    size_t hops = 0;
    for (struct bytes rest = buffer_view(&route), hop; route_next(&rest, &hop); hops++)
        REQUIRE(hops < count && bytes_equal(hop, frames[hops]));
    REQUIRE(hops + 2 + message->count == count);

    AUTO(signer_free) struct signer *keyed = signer_new("hmac-sha256", BYTES("key"), &err);
    REQUIRE(!envelope_open(CHANNEL_SHELL, frames, count, keyed, NULL, NULL, &err));
    struct signature signature = signer_sign(keyed, frames + hops + 2);
    frames[hops + 1] = bytes_of(signature.text);
    AUTO_MESSAGE struct message *verified =
        envelope_open(CHANNEL_SHELL, frames, count, keyed, NULL, NULL, &err);
    REQUIRE(verified && same_message(message, verified));
}

FUZZ_TARGET(connection)
{
    struct connection first, second;
    struct error err;
    if (connection_parse(input, &first, &err) < 0)
        return;
    AUTO_FREE char *endpoint = connection_endpoint(&first, PORT_HEARTBEAT);
    AUTO_BUFFER struct buffer written = {0};
    connection_write(&written, &first);
    REQUIRE(is_strict_json(buffer_view(&written)));
    if (!utf8_valid(input))
        return;
    REQUIRE(connection_parse(buffer_view(&written), &second, &err) == 0);
    REQUIRE(first.ipc == second.ipc && same(first.key, second.key));
    REQUIRE(memcmp(first.ports, second.ports, sizeof first.ports) == 0);
}

FUZZ_TARGET(framing)
{
    for (enum framing framing = FRAMING_LEGACY; framing <= FRAMING_V1; framing++) {
        struct error err;
        AUTO_MESSAGE struct message *message = framing_decode(framing, input, &err);
        if (!message)
            continue;
        REQUIRE(message->channel != CHANNEL_HOST);
        through_every_codec(message);

        AUTO_SPLIT_MESSAGE struct split_message split = {0};
        fit(&(struct client_limits){.max_message = 512, .text_only = true}, message, &split);
        for (size_t i = 0; i < split.messages.count; i++)
            REQUIRE(is_sound(message_queue_at(&split.messages, i)));
    }
}

static void on_payload(void *owner, struct bytes payload)
{
    websocket_send(*(struct websocket **)owner, payload, true);
}

static void on_passed(UNUSED void *owner, UNUSED uint64_t mark)
{
}

static void on_closed(void *owner, UNUSED unsigned code)
{
    websocket_free(owner);
}

/* The input is all that a peer sends before it hangs up, which must end the WebSocket. */
FUZZ_TARGET(websocket)
{
    static const struct websocket_handlers HANDLERS = {
        .message = on_payload, .passed = on_passed, .closed = on_closed};
    enum websocket_role role = take_number(&input, 2) ? WEBSOCKET_CLIENT : WEBSOCKET_SERVER;
    struct bytes early = bytes_first(input, input.size / 3);
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    REQUIRE(file_write_fd(pair[1], bytes_after(input, early.size)) == 0);
    shutdown(pair[1], SHUT_WR);

    struct event_base *loop = event_base_new();
    struct websocket *websocket;
    websocket = websocket_new(bufferevent_socket_new(loop, pair[0], BEV_OPT_CLOSE_ON_FREE), role,
                              early, &HANDLERS, &websocket);
    while (websocket)
        REQUIRE(event_base_loop(loop, EVLOOP_ONCE) >= 0);
    event_base_loop(loop, EVLOOP_NONBLOCK); /* libevent frees a stream from the loop */
    event_base_free(loop);
    close(pair[1]);
}
