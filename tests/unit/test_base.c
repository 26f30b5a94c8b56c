#include <iconv.h>

#include "tests/unit/unit.h"

#include "base/base64.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"

TEST(the_scanner_takes_what_python_writes_and_nothing_looser)
{
    const char *good[] = {"{}", " [1, -0.5e+3, NaN, -Infinity] ", "\"\\u0000\\ud800\xff\"",
                          "123456789012345678901234567890", "{\"a\":{\"b\":[null,true]}}"};
    const char *bad[] = {"",    "{",      "[1,]",    "{\"a\" 1}", "01",  "1.",
                         "{}x", "\"\n\"", "\"\\x\"", "{1:2}",     "nul", "{},\"channel\":1"};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_int_equal(scan_check(bytes_of(good[i]), &err), 0);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(scan_check(bytes_of(bad[i]), &err), -1);
}

TEST(bad_json_is_named_with_its_position)
{
    struct error err;
    scan_check(BYTES("{\n \"é\": [1 2]}"), &err);
    assert_string_equal(err.text, "expected ',' or ']' at line 2, column 10");
    scan_check(BYTES("{\"a\": \"cut"), &err);
    assert_string_equal(err.text, "the text ends early at line 1, column 11");
}

TEST(a_member_is_found_as_a_client_would_find_it)
{
    struct bytes object = BYTES("{\"a\":1,\"x\":{\"a\":\"}\\\\\"},\"\\u0061\":0.10}");
    assert_bytes(scan_get(object, "a"), "0.10");
    assert_bytes(scan_get(object, "x"), "{\"a\":\"}\\\\\"}");
    assert_null(scan_get(object, "b").data);
    assert_null(scan_get(BYTES("[\"a\",1]"), "a").data);
}

TEST(setting_a_member_leaves_the_others_as_spelled)
{
    AUTO_BUFFER struct buffer out = {0};
    scan_set(&out, BYTES("{\"k\":1,\"f\":1.0e0,\"k\":2}"), "k", BYTES("3"));
    scan_set(&out, BYTES("{}"), "k", BYTES("3"));
    scan_set(&out, BYTES("{\"k\":1,\"f\":NaN}"), "k", NO_BYTES);
    assert_string_equal(out.data, "{\"k\":3,\"f\":1.0e0}{\"k\":3}{\"f\":NaN}");
}

TEST(strict_json_has_no_nan_and_no_broken_characters)
{
    AUTO_BUFFER struct buffer out = {0};
    scan_add_strict(&out, BYTES("[NaN,\n -Infinity, -1, \"NaN \\ud800 \xff 😀\\n\"]"), true);
    assert_string_equal(out.data, "[null,null,-1,\"NaN \\ufffd \\ufffd \\ud83d\\ude00\\n\"]");
}

TEST(text_survives_quoting)
{
    struct bytes text = BYTES("a\"\\\0\x1f\n😀é");
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_BUFFER struct buffer back = {0};
    scan_quote(&quoted, text);
    assert_true(scan_string(&back, buffer_view(&quoted)));
    assert_true(bytes_equal(buffer_view(&back), text));
}

TEST(text_is_cut_between_characters_and_loses_its_colours)
{
    assert_bytes(utf8_head(BYTES("a😀b"), 4), "a");
    assert_bytes(utf8_tail(BYTES("a😀b"), 4), "b");
    AUTO_BUFFER struct buffer out = {0};
    text_strip_ansi(&out,
                    BYTES("\033[1;31mred\033[0m \033]8;;url\033\\link\033]8;;\a \033(Bend\033["));
    assert_string_equal(out.data, "red link end");
}

TEST(a_file_gives_the_same_text_however_it_was_saved)
{
    static const char TEXT[] = "{\"source\": \"the answer is “é” and not 5 €\"}";
    static const char *const ENCODINGS[] = {"UTF-8",  "UTF-16",   "UTF-16LE", "UTF-16BE",
                                            "UTF-32", "UTF-32LE", "UTF-32BE", "CP1252"};
    for (size_t i = 0; i < COUNT_OF(ENCODINGS); i++) {
        AUTO_BUFFER struct buffer file = {0};
        size_t left = strlen(TEXT), room = KIB;
        char *from = (char *)TEXT, *to = buffer_reserve(&file, room);
        iconv_t converter = iconv_open(ENCODINGS[i], "UTF-8");
        assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
        iconv_close(converter);
        buffer_commit(&file, KIB - room);

        struct error err;
        const char *was;
        assert_int_equal(encoding_to_utf8(&file, &was, &err), 0);
        assert_string_equal(file.data, TEXT);
        assert_int_equal(was == NULL, i == 0);
    }
}

TEST(a_windows_file_that_starts_with_no_words_is_still_read)
{
    AUTO_BUFFER struct buffer file = {0};
    for (unsigned char sum[DIGEST_SIZE] = {0}; file.size < 12 * KIB;) {
        digest_raw(buffer_view(&file), sum);
        base64_encode(&file, (struct bytes){(const char *)sum, 30});
    }
    buffer_add_text(&file, "\x93"
                           "caf\xE9");
    struct error err;
    assert_int_equal(encoding_to_utf8(&file, NULL, &err), 0);
    assert_true(ends_with(file.data, "“café"));
}

TEST(sizes_and_durations_read_as_people_type_them)
{
    struct error err;
    uint64_t size;
    double seconds;
    assert_int_equal(size_parse(" 1.5 GiB", &size, &err), 0);
    assert_int_equal(size, 3 * GIB / 2);
    assert_string_equal(size_text(size).text, "1.5 GiB");
    assert_int_equal(duration_parse("1h30m", &seconds, &err), 0);
    assert_int_equal(seconds, 5400);
    const char *bad[] = {"", "-1", "1e3", "1,5G", "2 parsecs", "1 2", "99999999999T"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(size_parse(bad[i], &size, &err), -1);
        assert_int_equal(duration_parse(bad[i], &seconds, &err), -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scanner_takes_what_python_writes_and_nothing_looser),
        cmocka_unit_test(bad_json_is_named_with_its_position),
        cmocka_unit_test(a_member_is_found_as_a_client_would_find_it),
        cmocka_unit_test(setting_a_member_leaves_the_others_as_spelled),
        cmocka_unit_test(strict_json_has_no_nan_and_no_broken_characters),
        cmocka_unit_test(text_survives_quoting),
        cmocka_unit_test(text_is_cut_between_characters_and_loses_its_colours),
        cmocka_unit_test(a_file_gives_the_same_text_however_it_was_saved),
        cmocka_unit_test(a_windows_file_that_starts_with_no_words_is_still_read),
        cmocka_unit_test(sizes_and_durations_read_as_people_type_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
