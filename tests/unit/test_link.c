#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "protocol/frame.h"
#include "protocol/link.h"
#include "protocol/signing.h"

struct heard {
    size_t messages, malformed;
    bool closed;
    struct error why;
};

static void on_message(void *owner, UNUSED struct message *message)
{
    ((struct heard *)owner)->messages++;
}

static void on_malformed(void *owner, UNUSED const struct error *err)
{
    ((struct heard *)owner)->malformed++;
}

static void on_closed(void *owner, const struct error *err)
{
    struct heard *heard = owner;
    heard->closed = true;
    if (err)
        heard->why = *err;
}

/* Feeds a link one byte at a time, and leaves its socket open. */
static struct heard feed(struct bytes input)
{
    static const struct link_handlers handlers = {on_message, on_closed, on_malformed};
    struct heard heard = {0};
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    struct event_base *loop = event_base_new();
    struct link *link = link_new(loop, pair[0], &handlers, &heard);
    for (size_t i = 0; i < input.size && !heard.closed; i++) {
        assert_int_equal(write(pair[1], input.data + i, 1), 1);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    link_free(&link);
    event_base_free(loop);
    close(pair[1]);
    return heard;
}

static struct message *sample(void)
{
    return message_make(CHANNEL_IOPUB, "stream", "s", NULL, BYTES("{\"text\":\"hi\"}"));
}

TEST(a_bad_message_between_good_ones_costs_only_itself)
{
    AUTO_MESSAGE struct message *message = sample();
    AUTO_BUFFER struct buffer input = {0};
    frame_encode(&input, message);
    frame_encode(&input, message);
    input.data[input.size - 1] = ',';
    frame_encode(&input, message);
    struct heard heard = feed(buffer_view(&input));
    assert_int_equal(heard.messages, 2);
    assert_int_equal(heard.malformed, 1);
    assert_false(heard.closed);
}

TEST(a_frame_past_the_caps_ends_the_link_at_its_eighth_byte)
{
    assert_false(feed(BYTES("\xf8\xff\xff\x07\x03\x00\x00\x10")).closed);
    assert_contains(feed(BYTES("\xf9\xff\xff\x07\x03\x00\x04\x00")).why.text, "past the limit");
    assert_contains(feed(BYTES("\xf8\xff\xff\x07\x03\x00\x01\x10")).why.text, "damaged");
    assert_contains(feed(BYTES("\x08\x00\x00\x00\x03\x00\x04\x00")).why.text, "damaged");
}

TEST(a_message_type_cannot_hide_behind_an_escape)
{
    struct error err;
    struct bytes parts[] = {BYTES("{\"msg_id\":\"1\",\"msg_type\":\"execute_request\"}"),
                            BYTES("null"), BYTES("{}"), BYTES("{}")};
    AUTO_MESSAGE struct message *plain = message_new(CHANNEL_SHELL, parts, 4, &err);
    assert_true(message_is(plain, "execute_request"));
    parts[0] = BYTES("{\"msg_id\":\"1\",\"msg_type\":\"\\u0065xecute_request\"}");
    assert_null(message_new(CHANNEL_SHELL, parts, 4, &err));
}

TEST(the_signature_is_the_hmac_of_the_four_frames)
{
    /* RFC 4231, test case 2. */
    struct error err;
    AUTO(signer_free) struct signer *signer = signer_new("hmac-sha256", BYTES("Jefe"), &err);
    struct bytes json[] = {BYTES("what do "), BYTES("ya want "), BYTES("for "), BYTES("nothing?")};
    for (int i = 0; i < 2; i++) {
        struct signature signature = signer_sign(signer, json);
        assert_string_equal(signature.text,
                            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
        assert_false(signature_matches(&signature, BYTES("")));
    }
    assert_null(signer_new("hmac-none", BYTES("Jefe"), &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_message_between_good_ones_costs_only_itself),
        cmocka_unit_test(a_frame_past_the_caps_ends_the_link_at_its_eighth_byte),
        cmocka_unit_test(a_message_type_cannot_hide_behind_an_escape),
        cmocka_unit_test(the_signature_is_the_hmac_of_the_four_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
