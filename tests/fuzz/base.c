/* The JSON scanner, text, and the configuration with its sizes and durations. */
#include "tests/fuzz/fuzz.h"

#include "base/base64.h"
#include "base/encoding.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/profile/option.h"
#include "notebooks/nbgrader/lateness.h"

/* Every reader, on any bytes. The parts of a checked value must be values themselves. */
static void walk(struct bytes value, bool checked, int depth)
{
    AUTO_FREE char *text = scan_dup(value);
    scan_number(value, 0);
    scan_bool(value, false);
    scan_equals(value, "key");
    scan_get(value, "key");
    REQUIRE(scan_spelled_head(value, value.size / 2).size <= value.size);
    REQUIRE(!checked || is_json(value));
    if (depth == 0)
        return;
    if (!checked || scan_type(value) == SCAN_ARRAY)
        for (struct bytes rest = value, item; scan_next_item(&rest, &item);)
            walk(item, checked, depth - 1);
    if (!checked || scan_type(value) == SCAN_OBJECT)
        for (struct bytes rest = value, key, item; scan_next_member(&rest, &key, &item);)
            walk(item, checked, depth - 1);
}

/* What jansson takes the scanner takes, and both read the same values. */
static void compare_with_jansson(struct bytes text)
{
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    AUTO_JSON json_t *tree = json_loadb(text.data, text.size, flags, NULL);
    if (!tree || text.size > 2 * SCAN_MAX_DEPTH || memchr(text.data, '\0', text.size))
        return;
    REQUIRE(is_json(text));
    AUTO_BUFFER struct buffer strict = {0};
    scan_add_strict(&strict, text, text.size % 2);
    AUTO_JSON json_t *again = json_loadb(strict.data, strict.size, flags, NULL);
    REQUIRE(json_equal(tree, again));

    const char *key;
    json_t *member;
    json_object_foreach (tree, key, member) {
        AUTO_BUFFER struct buffer string = {0};
        REQUIRE(scan_get(text, key).data);
        REQUIRE(scan_string(&string, scan_get(text, key)) == json_is_string(member));
        struct bytes expected = {json_string_value(member), json_string_length(member)};
        REQUIRE(!expected.data || bytes_equal(buffer_view(&string), expected));
    }
}

static void set_and_remove(struct bytes object)
{
    AUTO_BUFFER struct buffer with = {0};
    AUTO_BUFFER struct buffer without = {0};
    scan_set(&with, object, "key", BYTES("[1]"));
    scan_set(&without, object, "key", NO_BYTES);
    REQUIRE(scan_is_object(buffer_view(&with)) && scan_is_object(buffer_view(&without)));
    REQUIRE(bytes_is(scan_get(buffer_view(&with), "key"), "[1]"));
    REQUIRE(!scan_get(buffer_view(&without), "key").data);
}

/* Cut anywhere, a string's pieces are strings, with the text and the characters of the whole. */
static void cut_and_join(struct bytes string, size_t step)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer joined = {0};
    scan_string(&whole, string);
    bool valid = utf8_valid(string);
    for (struct bytes rest = {string.data + 1, string.size - 2}; rest.size;) {
        struct bytes piece = scan_spelled_head(rest, step);
        AUTO_FREE char *quoted = xasprintf("\"%.*s\"", BYTES_ARG(piece));
        REQUIRE(piece.size && is_json(bytes_of(quoted)) && (!valid || utf8_valid(piece)));
        scan_string(&joined, bytes_of(quoted));
        rest = bytes_after(rest, piece.size);
    }
    REQUIRE(bytes_equal(buffer_view(&joined), buffer_view(&whole)));
}

FUZZ_TARGET(json)
{
    walk(input, is_json(input), 4);
    compare_with_jansson(input);
    if (!is_json(input))
        return;
    AUTO_BUFFER struct buffer strict = {0};
    scan_add_strict(&strict, input, input.size % 2);
    REQUIRE(is_strict_json(buffer_view(&strict)) && !bytes_contain(buffer_view(&strict), "\n"));
    if (scan_is_object(input))
        set_and_remove(input);
    if (scan_type(input) == SCAN_STRING)
        cut_and_join(bytes_trim(input), 1 + input.size % 7);
}

static void quote_and_unquote(struct bytes text)
{
    AUTO_BUFFER struct buffer repaired = {0};
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_BUFFER struct buffer unquoted = {0};
    utf8_repair(&repaired, text);
    REQUIRE(utf8_valid(buffer_view(&repaired)));
    REQUIRE(utf8_valid(text) == bytes_equal(text, buffer_view(&repaired)));
    REQUIRE(utf8_valid(utf8_head(buffer_view(&repaired), text.size / 2)));
    REQUIRE(utf8_valid(utf8_tail(buffer_view(&repaired), text.size / 2)));
    scan_quote(&quoted, text);
    REQUIRE(is_strict_json(buffer_view(&quoted)) && scan_string(&unquoted, buffer_view(&quoted)));
    REQUIRE(bytes_equal(buffer_view(&unquoted), buffer_view(&repaired)));
}

static void read_quantities(struct bytes input)
{
    AUTO_FREE char *text = bytes_dup(input);
    struct error err;
    uint64_t size;
    double seconds;
    struct late_policy policy = {0};
    if (size_parse(text, &size, &err) == 0)
        REQUIRE(size_parse(size_text(size).text, &size, &err) == 0);
    if (duration_parse(text, &seconds, &err) == 0)
        REQUIRE(seconds >= 0 && duration_parse(duration_text(seconds).text, &seconds, &err) == 0);
    if (late_policy_parse(text, &policy, &err) == 0)
        REQUIRE(late_penalty(&policy, 100000, 10) >= 0);
    if (moment_parse(input, &seconds, &err) == 0)
        moment_text(seconds, true);
}

FUZZ_TARGET(text)
{
    quote_and_unquote(input);
    read_quantities(input);

    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer out = {0};
    base64_encode(&encoded, input);
    REQUIRE(base64_decode(&out, buffer_view(&encoded)) && bytes_equal(buffer_view(&out), input));

    buffer_truncate(&out, 0);
    text_escape_controls(&out, input);
    REQUIRE(!bytes_contain(buffer_view(&out), "\n") && !bytes_contain(buffer_view(&out), "\033"));

    struct error err;
    base64_decode(&out, input);
    text_strip_ansi(&out, input);

    buffer_truncate(&out, 0);
    buffer_add_bytes(&out, input);
    REQUIRE(encoding_to_utf8(&out, NULL, &err) < 0 || utf8_valid(buffer_view(&out)));
}

FUZZ_TARGET(config)
{
    struct error err;
    AUTO_JSON json_t *options = json_loadb(input.data, input.size, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(options) || options_apply(NULL, USE_NONE, options, "/c.json", &err) < 0)
        return;
    /* These would have the machine's files read or its programs run. */
    for (const struct option *option = OPTIONS; option->name; option++)
        if (option->traits & (OPTION_PATH | OPTION_PROGRAM | OPTION_ENGINE))
            json_object_del(options, option->name);
    AUTO_PROFILE struct profile profile = {0};
    options_set_defaults(&profile, USE_SERVER);
    if (options_apply(&profile, USE_SERVER, options, "/c.json", &err) == 0)
        REQUIRE(profile.timeout >= 0 && profile.idle_timeout >= 0 && profile.lifetime >= 0);
}
