#include "tests/unit/unit.h"

#include "base/json_tree.h"
#include "base/json_view.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/files.h"

static void hear(struct result *result, const char *type, const char *content)
{
    AUTO_MESSAGE struct message *output =
        message_make(CHANNEL_IOPUB, type, "k", NULL, bytes_of(content));
    result_add(result, output);
}

/* jansson takes nothing but strict JSON in valid UTF-8. */
static json_t *finish(struct result *result)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    result_write(&text, result, NULL);
    result_free(result);
    json_t *parsed = tree_parse(buffer_view(&text), &err);
    if (!parsed)
        fail_msg("%s", err.text);
    return parsed;
}

TEST(text_is_whole_up_to_its_limit_however_it_was_split)
{
    for (size_t size = RESULT_MAX_TEXT - 3; size <= RESULT_MAX_TEXT + 3; size++) {
        struct result result = {0};
        for (size_t i = 0; i < size / 3; i++)
            hear(&result, "stream", "{\"text\":\"\\u20ac\"}");
        for (size_t i = 0; i < size % 3; i++)
            hear(&result, "stream", "{\"text\":\"x\"}");
        AUTO_JSON json_t *parsed = finish(&result);
        const char *text = tree_string(parsed, "stdout", NULL);
        assert_int_equal(json_is_true(json_object_get(parsed, "truncated")),
                         size > RESULT_MAX_TEXT);
        assert_null(strstr(text, "\xEF\xBF\xBD"));
        if (size <= RESULT_MAX_TEXT)
            assert_int_equal(strlen(text), size);
        else
            assert_contains(text, "bytes left out");
    }
}

TEST(a_colour_code_is_removed_even_across_two_messages)
{
    struct result result = {0};
    hear(&result, "stream", "{\"name\":\"stderr\",\"text\":\"a\\u001b[3\"}");
    hear(&result, "stream", "{\"name\":\"stderr\",\"text\":\"1mb\"}");
    AUTO_JSON json_t *parsed = finish(&result);
    assert_string_equal(tree_string(parsed, "stderr", NULL), "ab");
}

TEST(outputs_of_the_wrong_shape_still_give_strict_json)
{
    static const char *const CONTENTS[] = {
        "{}",
        "{\"text\":7,\"data\":[1],\"transient\":3,\"traceback\":{}}",
        "{\"text\":[\"\\ud800\",null],\"data\":{\"text/plain\":{},\"\xff\":NaN}}",
    };
    static const char *const TYPES[] = {"stream", "display_data", "update_display_data", "error"};
    struct result result = {0};
    for (size_t i = 0; i < COUNT_OF(CONTENTS) * COUNT_OF(TYPES); i++)
        hear(&result, TYPES[i % COUNT_OF(TYPES)], CONTENTS[i / COUNT_OF(TYPES)]);
    AUTO_JSON json_t *parsed = finish(&result);
    assert_int_equal(json_array_size(json_object_get(parsed, "results")), COUNT_OF(CONTENTS));
    assert_string_equal(tree_string(parsed, "status", NULL), "died");
}

TEST(a_path_has_one_plain_form_or_is_refused)
{
    static const char *const CASES[][2] = {
        {"a//./b/", "a/b"}, {"/mnt/data/a", "a"},   {"/mnt/data", ""},      {"..a/b..", "..a/b.."},
        {"a/../b", NULL},   {"/mnt/data2/a", NULL}, {"/mnt/data/..", NULL}, {"\xff", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_BUFFER struct buffer plain = {0};
        struct error err;
        assert_int_equal(files_resolve(&plain, CASES[i][0], &err), CASES[i][1] ? 0 : -1);
        if (CASES[i][1])
            assert_string_equal(plain.data, CASES[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_whole_up_to_its_limit_however_it_was_split),
        cmocka_unit_test(a_colour_code_is_removed_even_across_two_messages),
        cmocka_unit_test(outputs_of_the_wrong_shape_still_give_strict_json),
        cmocka_unit_test(a_path_has_one_plain_form_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
