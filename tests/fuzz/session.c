/* What a supervisor does with a jail's output, and with its requests to the proxy. */
#include "tests/fuzz/fuzz.h"

#include "base/json_view.h"
#include "base/text.h"
#include "kernelhost/egress/proxy_request.h"
#include "kernelhost/governance/imports.h"
#include "kernelhost/governance/redactor.h"
#include "kernelhost/supervisor/output_limit.h"
#include "protocol/stream.h"

#define NOTICE "[kernelhost: "

/* What a client would have received. */
struct heard {
    struct buffer text; /* of streams, without our notices */
    size_t statuses, errors, notices;
};

static void heard_free(struct heard *heard)
{
    buffer_free(&heard->text);
}

static void hear(void *owner, struct message *message)
{
    struct heard *heard = owner;
    REQUIRE(is_sound(message) && bytes_is(message->parent_id, "cell"));
    heard->statuses += message_is(message, "status");
    heard->errors += message_is(message, "error");
    if (bytes_contain(message->parts[PART_CONTENT], NOTICE))
        heard->notices++;
    else if (message_is(message, "stream"))
        scan_string(&heard->text, message_field(message, "text"));
}

/* A limit, then a message a line. */
FUZZ_TARGET(budget)
{
    AUTO(heard_free) struct heard sent = {0};
    AUTO(heard_free) struct heard heard = {0};
    struct output_limit output_limit =
        output_limit_new(1 + take_number(&input, 4 * KIB), hear, &heard);
    bool only_text = utf8_valid(input);
    while (input.size) {
        AUTO_MESSAGE struct message *message = take_output(&input);
        if (!message)
            continue;
        size_t before = sent.text.size;
        hear(&sent, message);
        only_text &= sent.text.size > before;
        output_limit_add(&output_limit, message);
    }
    output_limit_flush(&output_limit);
    if (sent.notices)
        return;
    REQUIRE(heard.statuses == sent.statuses && !heard.errors == !sent.errors);
    REQUIRE(!heard.notices == !output_limit.cut);
    if (only_text) {
        REQUIRE(heard.text.size <= output_limit.limit);
        REQUIRE(heard.text.size + output_limit.cut == sent.text.size);
    }
}

/* However a stream is cut into messages, it is redacted as the whole would be. */
static void redact_in_pieces(struct redactor *redactor, struct bytes text, size_t step)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO(heard_free) struct heard heard = {0};
    struct bytes line = BYTES("stream {}");
    AUTO_MESSAGE struct message *like = take_output(&line);
    redactor_text(redactor, &whole, text);
    for (struct bytes piece; (piece = utf8_head(text, step)).size;) {
        AUTO_MESSAGE struct message *stream = stream_like(like, "stdout", piece);
        redactor_pass(redactor, stream, hear, &heard);
        text = bytes_after(text, piece.size);
    }
    redactor_flush(redactor, hear, &heard);
    REQUIRE(heard.notices || bytes_equal(buffer_view(&heard.text), buffer_view(&whole)));
}

/* A size of pieces, two secrets, then output, which is used both as text and as messages. */
FUZZ_TARGET(redactor)
{
    bool is_text = utf8_valid(input);
    size_t step = 4 + take_number(&input, 60);
    AUTO_STRINGS struct strings secrets = {0};
    for (int i = 0; i < 2; i++) {
        struct bytes value = take_line(&input);
        strings_addf(&secrets, "KEY=%.*s", BYTES_ARG(value));
    }
    AUTO(redactor_free) struct redactor *redactor = redactor_new(&secrets);
    if (is_text)
        redact_in_pieces(redactor, input, step);

    AUTO(heard_free) struct heard heard = {0};
    while (input.size) {
        AUTO_MESSAGE struct message *message = take_output(&input);
        if (message)
            redactor_pass(redactor, message, hear, &heard);
    }
    redactor_flush(redactor, hear, &heard);
}

/* Nothing here resolves a name or opens a socket. */
FUZZ_TARGET(proxy)
{
    AUTO_STRINGS struct strings rules = {0};
    strings_add(&rules, "*.example.test");
    imports_find(input, &rules);

    struct endpoint target;
    AUTO_BUFFER struct buffer forward = {0};
    if (!proxy_request_parse(input, &target, &forward))
        return;
    REQUIRE(target.host[0] && target.port >= 1 && target.port <= UINT16_MAX);
    REQUIRE(!strpbrk(target.host, " \t\r\n/@\\%"));
    REQUIRE(egress_allows_endpoint(&rules, &target) ==
            (ends_with(target.host, ".example.test") && (target.port == 80 || target.port == 443)));
    struct in6_addr address;
    if (address_parse(target.host, &address))
        REQUIRE(egress_allows_address(&rules, &address, target.port) ==
                address_is_public(&address));
}
