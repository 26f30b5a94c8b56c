/* What is made of a session's messages, and what a client makes of a server's replies. */
#include "tests/fuzz/fuzz.h"

#include "base/json_view.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/receipts/replay.h"
#include "kernelhost/receipts/steps.h"
#include "kernelhost/remote/upgrade.h"

/* A line of content and then a line of metadata.kernelhost. NULL if the link would refuse it. */
static struct message *take_message(struct bytes *input, enum channel channel, const char *type,
                                    const struct message *parent)
{
    struct bytes content = take_line(input), extras = take_line(input);
    if (!scan_is_object(content) || !scan_is_object(extras))
        return NULL;
    AUTO_MESSAGE struct message *plain = message_make(channel, type, "fuzz", parent, content);
    AUTO_MESSAGE struct message *message =
        message_with_member(plain, PART_METADATA, "kernelhost", extras);
    return is_sound(message) ? TAKE(message) : NULL;
}

/* A reply's content, then outputs. Whatever a kernel sends, a client gets strict JSON. */
FUZZ_TARGET(result)
{
    AUTO(result_free) struct result result = {.with_value = input.size % 2};
    struct bytes content = take_line(&input);
    AUTO_FREE char *lines = xasprintf("%.*s\n{\"status\":\"%s\"}", BYTES_ARG(content),
                                      content.size % 2 ? "ok" : "error");
    struct bytes with_verdict =
        bytes_of(lines); /* which is the supervisor's word, not the kernel's */
    AUTO_MESSAGE struct message *reply =
        take_message(&with_verdict, CHANNEL_SHELL, "execute_reply", NULL);
    while (input.size) {
        AUTO_MESSAGE struct message *output = take_output(&input);
        AUTO_BUFFER struct buffer event = {0};
        if (output && result_write_event(&event, output))
            REQUIRE(is_strict_json(buffer_view(&event)));
        if (output)
            result_add(&result, output);
    }
    AUTO_BUFFER struct buffer text = {0};
    result_write(&text, &result, reply);
    REQUIRE(is_strict_json(buffer_view(&text)));
}

/* Each record is a channel's number, a type and a message, which answers the last request. */
FUZZ_TARGET(steps)
{
    struct history *history = steps_new(1);
    AUTO_MESSAGE struct message *request = NULL;
    size_t requests = 0, cells = 0;
    bool has_gap = false;
    while (input.size) {
        enum channel channel = (enum channel)take_number(&input, CHANNEL_HOST + 1);
        AUTO_FREE char *type = bytes_dup(take_line(&input));
        if (type[strspn(type, "abcdefghijklmnopqrstuvwxyz_")] || !*type || strlen(type) > 32)
            continue;
        AUTO_MESSAGE struct message *message = take_message(&input, channel, type, request);
        if (!message)
            continue;
        steps_add(history, message, 0);
        has_gap |= channel == CHANNEL_HOST && same(type, "journal_gap");
        if (channel == CHANNEL_SHELL && same(type, "execute_request")) {
            requests++;
            message_release(&request);
            request = TAKE(message);
        }
    }
    struct error err;
    AUTO_JSON json_t *all = steps_finish(&history, &err);
    const json_t *stated = json_object_get(all, "stated"),
                 *steps = json_object_get(stated, "steps");
    bool complete = json_is_true(json_object_get(stated, "complete"));
    size_t index;
    json_t *step;
    json_array_foreach (steps, index, step) {
        bool is_cell = same(tree_string(step, "step", ""), "cell");
        cells += is_cell;
        REQUIRE(!is_cell || !complete || tree_string(step, "outputs", NULL));
    }
    REQUIRE(cells == requests && !(complete && has_gap));
    REQUIRE(complete == !json_object_get(stated, "gaps"));
    REQUIRE(replay_compare(steps, steps, &err) == 0);

    /* A signature is checked on what is read back. */
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, all);
    AUTO_JSON json_t *again = tree_parse(buffer_view(&text), &err);
    REQUIRE(again);
}

/* An answer is accepted only with the proof of the key, and where it is cut does not decide. */
FUZZ_TARGET(upgrade)
{
    const struct websocket_token key = {"dGhlIHNhbXBsZSBub25jZQ=="};
    struct response whole = {0}, part = {0};
    enum upgrade_state state = upgrade_read_reply(input, key, &whole);
    enum upgrade_state earlier = upgrade_read_reply(bytes_first(input, input.size / 2), key, &part);
    REQUIRE(earlier == UPGRADE_WAITING || input.size > 64 * KIB || earlier == state);
    REQUIRE(whole.body.size <= input.size);
    if (state == UPGRADE_ACCEPTED)
        REQUIRE(whole.status == 101 && bytes_contain(input, websocket_accept(key.text).text));
}
