#include "tests/unit/unit.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_view.h"
#include "protocol/websocket.h"
#include "protocol/websocket_framing.h"

#define HEADER "{\"msg_id\":\"1\",\"msg_type\":\"comm_msg\"}"

static struct message *sample(struct bytes content, size_t buffers)
{
    struct bytes parts[] = {BYTES(HEADER), BYTES("{}"),          BYTES("{}"),
                            content,       BYTES("\x89PNG\xff"), BYTES("")};
    struct error err;
    return message_new(CHANNEL_IOPUB, parts, PART_BUFFERS + buffers, &err);
}

TEST(messages_survive_both_framings_with_and_without_buffers)
{
    for (int i = 0; i < 6; i++) {
        enum framing framing = i % 2;
        AUTO_MESSAGE struct message *sent = sample(BYTES("{\"a\":1.50}"), i / 2);
        AUTO_BUFFER struct buffer wire = {0};
        struct error err;
        framing_encode(&wire, framing, sent);
        AUTO_MESSAGE struct message *got = framing_decode(framing, buffer_view(&wire), &err);
        assert_non_null(got);
        assert_int_equal(got->channel, CHANNEL_IOPUB);
        assert_int_equal(got->count, sent->count);
        for (size_t part = 0; part < got->count; part++)
            assert_true(bytes_equal(got->parts[part], sent->parts[part]));
    }
}

TEST(legacy_text_is_strict_json_with_the_type_on_top)
{
    AUTO_MESSAGE struct message *sent = sample(BYTES("{\"a\":NaN,\"b\":\"\xff\"}"), 0);
    AUTO_BUFFER struct buffer wire = {0};
    framing_encode(&wire, FRAMING_LEGACY, sent);
    assert_bytes(scan_get(buffer_view(&wire), "msg_type"), "\"comm_msg\"");
    assert_null(strstr(wire.data, "NaN"));
    assert_null(strchr(wire.data, '\xff'));
}

TEST(a_legacy_message_needs_only_a_header)
{
    struct error err;
    AUTO_MESSAGE struct message *got =
        framing_decode(FRAMING_LEGACY, BYTES("{\"header\":" HEADER ",\"buffers\":{}}"), &err);
    assert_int_equal(got->channel, CHANNEL_SHELL);
    assert_bytes(got->parts[PART_CONTENT], "{}");
}

TEST(the_host_channel_cannot_be_reached)
{
    struct error err;
    assert_null(framing_decode(FRAMING_LEGACY,
                               BYTES("{\"header\":" HEADER ",\"channel\":\"host\"}"), &err));
    assert_contains(err.text, "channel");
}

TEST(a_payload_cut_short_anywhere_is_refused)
{
    AUTO_MESSAGE struct message *sent = sample(BYTES("{}"), 2);
    for (enum framing framing = 0; framing <= FRAMING_V1; framing++) {
        AUTO_BUFFER struct buffer wire = {0};
        framing_encode(&wire, framing, sent);
        for (size_t size = 0; size < wire.size; size++) {
            struct error err;
            assert_null(framing_decode(framing, (struct bytes){wire.data, size}, &err));
        }
    }
}

TEST(the_handshake_matches_the_example_in_rfc_6455)
{
    assert_string_equal(websocket_accept("dGhlIHNhbXBsZSBub25jZQ==").text,
                        "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

struct end {
    struct websocket *websocket;
    struct buffer heard;
    uint64_t mark;
    unsigned code;
};

static void on_message(void *end, struct bytes payload)
{
    buffer_add_bytes(&((struct end *)end)->heard, payload);
    buffer_add_char(&((struct end *)end)->heard, '|');
}

static void on_passed(void *end, uint64_t mark)
{
    ((struct end *)end)->mark = mark;
}

static void on_closed(void *end, unsigned code)
{
    ((struct end *)end)->code = code;
}

static void end_open(struct end *end, struct event_base *loop, int fd, enum websocket_role role)
{
    static const struct websocket_handlers HANDLERS = {on_message, on_passed, NULL, on_closed};
    struct bufferevent *stream = bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE);
    *end = (struct end){.websocket = websocket_new(stream, role, NO_BYTES, &HANDLERS, end)};
}

static void end_close(struct end *end)
{
    websocket_free(&end->websocket);
    buffer_free(&end->heard);
}

TEST(a_mark_comes_back_once_the_peer_has_read_what_came_before)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    struct event_base *loop = event_base_new();
    struct end server, client;
    end_open(&server, loop, pair[0], WEBSOCKET_SERVER);
    end_open(&client, loop, pair[1], WEBSOCKET_CLIENT);

    AUTO_FREE char *large = xcalloc(MIB, 1);
    websocket_send(client.websocket, (struct bytes){large, MIB}, true);
    websocket_send(client.websocket, BYTES(""), false);
    websocket_mark(client.websocket, 2);
    while (client.mark != 2)
        event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(server.heard.size, MIB + 2);

    websocket_close(server.websocket, WEBSOCKET_FORBIDDEN, "no");
    while (!client.code)
        event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(client.code, WEBSOCKET_FORBIDDEN);
    end_close(&server);
    end_close(&client);
    event_base_free(loop);
}

#define MASK "\0\0\0\0"
#define CLOSE "\x88\x82" MASK "\x03\xe8"

TEST(a_server_joins_fragments_and_closes_on_frames_that_break_the_rules)
{
    const struct {
        struct bytes frames;
        const char *heard;
        unsigned code;
    } cases[] = {
        {BYTES("\x01\x81" MASK "x\x89\x80" MASK "\x80\x81" MASK "y" CLOSE), "xy|", 1000},
        {BYTES("\x81\x81" MASK "\xff" CLOSE), "\xff|", 1000},
        {BYTES("\x81\x01x"), "", 1002},                          /* not masked */
        {BYTES("\x80\x81" MASK "x"), "", 1002},                  /* continues nothing */
        {BYTES("\x01\x81" MASK "x\x81\x81" MASK "y"), "", 1002}, /* starts twice */
        {BYTES("\x88\x82" MASK "\x03\xee"), "", 1002},           /* closes with 1006 */
        {BYTES("\x88\x81" MASK "\x03"), "", 1002},               /* with half a code */
        {BYTES("\x88\x83" MASK "\x03\xe8\xff"), "", 1007}, /* for a reason that is not UTF-8 */
        {BYTES("\x82\xff\0\0\1\0\0\0\0\0" MASK "x"), "", 1009},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int pair[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
        assert_true(write(pair[1], cases[i].frames.data, cases[i].frames.size) > 0);
        shutdown(pair[1], SHUT_WR);
        struct event_base *loop = event_base_new();
        struct end server;
        end_open(&server, loop, pair[0], WEBSOCKET_SERVER);
        while (!server.code)
            event_base_loop(loop, EVLOOP_ONCE);
        assert_int_equal(server.code, cases[i].code);
        assert_bytes(buffer_view(&server.heard), cases[i].heard);
        end_close(&server);
        event_base_free(loop);
        close(pair[1]);
    }
}

TEST(a_peer_that_pings_without_reading_is_owed_little_and_gets_its_last_pong)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    struct event_base *loop = event_base_new();
    struct end server, client;
    end_open(&server, loop, pair[0], WEBSOCKET_SERVER);
    end_open(&client, loop, pair[1], WEBSOCKET_CLIENT);
    websocket_pause(client.websocket, true);

    size_t size = 17 * MIB;
    AUTO_FREE char *large = xcalloc(size, 1);
    websocket_send(server.websocket, (struct bytes){large, size}, true);
    for (uint64_t mark = 1; mark <= 1000; mark++) {
        websocket_mark(client.websocket, mark);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    websocket_send(client.websocket, BYTES("end"), false);
    while (!server.heard.size)
        event_base_loop(loop, EVLOOP_ONCE);

    size_t before = websocket_backlog(server.websocket);
    server.heard.size = 0;
    websocket_mark(client.websocket, 1001);
    event_base_loop(loop, EVLOOP_NONBLOCK);
    websocket_send(client.websocket, BYTES("end"), false);
    while (!server.heard.size)
        event_base_loop(loop, EVLOOP_ONCE);
    assert_true(websocket_backlog(server.websocket) <= before);

    websocket_pause(client.websocket, false);
    while (websocket_backlog(server.websocket))
        event_base_loop(loop, EVLOOP_ONCE);
    websocket_send(server.websocket, BYTES("end"), false);
    while (client.heard.size <= size + 1)
        event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(client.mark, 1001);
    end_close(&server);
    end_close(&client);
    event_base_loop(loop, EVLOOP_NONBLOCK);
    event_base_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_survive_both_framings_with_and_without_buffers),
        cmocka_unit_test(legacy_text_is_strict_json_with_the_type_on_top),
        cmocka_unit_test(a_legacy_message_needs_only_a_header),
        cmocka_unit_test(the_host_channel_cannot_be_reached),
        cmocka_unit_test(a_payload_cut_short_anywhere_is_refused),
        cmocka_unit_test(the_handshake_matches_the_example_in_rfc_6455),
        cmocka_unit_test(a_mark_comes_back_once_the_peer_has_read_what_came_before),
        cmocka_unit_test(a_server_joins_fragments_and_closes_on_frames_that_break_the_rules),
        cmocka_unit_test(a_peer_that_pings_without_reading_is_owed_little_and_gets_its_last_pong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
