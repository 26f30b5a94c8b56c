#include "tests/unit/unit.h"

#include "base/json_view.h"
#include "notebooks/collector.h"
#include "notebooks/parameters.h"

#define CODE(members) "{\"cell_type\":\"code\",\"source\":\"\"" members "}"
#define TAGGED(tag) CODE(",\"metadata\":{\"tags\":[\"" tag "\"]}")
#define DOCUMENT(cells) "{\"nbformat\":4,\"nbformat_minor\":5,\"cells\":[" cells "]}"

static struct notebook *parse(const char *text)
{
    struct error err;
    struct notebook *notebook = notebook_parse(bytes_of(text), &err);
    if (!notebook)
        fail_msg("%s", err.text);
    return notebook;
}

static char *written(const struct notebook *notebook)
{
    struct buffer out = {0};
    notebook_write(&out, notebook);
    return buffer_take(&out);
}

/* Single quotes in `content` stand for double ones. */
static void deliver(struct collector *collector, const char *type, const char *content)
{
    AUTO_FREE char *json = xstrdup(content);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_IOPUB, type, "s", NULL, bytes_of(json));
    collector_add(collector, message);
}

TEST(values_are_written_back_as_they_were_spelled)
{
    AUTO_NOTEBOOK struct notebook *notebook =
        parse("{\"cells\":[{\"cell_type\":\"raw\",\"source\":\"a\\\\n\\ud800\\n\\u00e9\"}],"
              "\"metadata\":{\"x\":[1.50,NaN,123456789012345678901234567890]},\"mine\":1E2}");
    AUTO_FREE char *text = written(notebook);
    assert_contains(text, "1.50,\n   NaN,\n   123456789012345678901234567890\n");
    assert_contains(text, "\"a\\\\n\\ud800\\n\",\n    \"\\u00e9\"\n");
    assert_contains(text, "\"mine\": 1E2");
}

TEST(missing_invalid_and_repeated_ids_are_replaced_and_good_ones_kept)
{
    AUTO_NOTEBOOK struct notebook *first = parse(DOCUMENT(CODE("") "," CODE(
        ",\"id\":\"cell-1\"") "," CODE(",\"id\":\"cell-1\"") "," CODE(",\"id\":\"a b\"")));
    AUTO_FREE char *text = written(first);
    AUTO_NOTEBOOK struct notebook *second = parse(text);
    const char *expected[] = {"cell-2", "cell-1", "cell-3", "cell-4"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(second->cells[i]->id, expected[i]);
}

TEST(a_notebook_from_before_ids_keeps_its_version)
{
    AUTO_NOTEBOOK struct notebook *notebook =
        parse("{\"nbformat_minor\":2,\"cells\":[" CODE("") "]}");
    AUTO_FREE char *text = written(notebook);
    assert_contains(text, "\"nbformat_minor\": 2");
    assert_null(strstr(text, "\"id\""));
}

TEST(what_is_no_notebook_is_refused_with_the_cause)
{
    static const char *const CASES[][2] = {
        {" \n", "it is empty"},
        {"{\"cells\":[\n{\"cell", "ends early at line 2, column 7"},
        {"[]", "no \"cells\" list"},
        {"{\"nbformat\":2,\"worksheets\":[]}", "format 2"},
        {DOCUMENT(CODE("") ",7"), "cell 2: its \"cell_type\""},
        {DOCUMENT(CODE(",\"source\":[1]")), "cell 1: its \"source\""},
        {DOCUMENT(CODE(",\"outputs\":[1]")), "cell 1: its output 1"},
        {DOCUMENT(CODE(",\"metadata\":[]")), "cell 1: its \"metadata\""},
        {"\xFF\xFE{", "UTF-16LE text is damaged or cut off"},
        {"{\n<<<<<<< HEAD\n", "merge conflict"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct error err;
        assert_null(notebook_parse(bytes_of(CASES[i][0]), &err));
        assert_contains(err.text, CASES[i][1]);
        assert_int_equal(err.kind, ERROR_USAGE);
    }
}

TEST(malformed_outputs_become_valid_ones)
{
    AUTO_NOTEBOOK struct notebook *notebook = parse(DOCUMENT(CODE("")));
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, MIB);
    collector_begin(collector, notebook->cells[0]);
    deliver(collector, "stream", "{'name':7,'text':'\xFF'}");
    deliver(collector, "execute_result",
            "{'data':{'text/plain':7,'application/a+json':7},'metadata':7,'execution_count':-3}");
    deliver(collector, "error", "{'traceback':[7]}");
    deliver(collector, "update_display_data", "{'transient':null}");
    const struct output *outputs = notebook->cells[0]->outputs.items;
    assert_int_equal(notebook->cells[0]->outputs.count, 3);
    assert_bytes(output_field(&outputs[0], "text"), "\"\xEF\xBF\xBD\"");
    assert_string_equal(outputs[1].json.data,
                        "{\"data\":{\"application/a+json\":7},\"execution_count\":null,"
                        "\"metadata\":{},\"output_type\":\"execute_result\"}");
    assert_bytes(output_field(&outputs[2], "traceback"), "[]");
}

TEST(past_the_limit_a_cell_says_what_was_lost_and_keeps_its_error)
{
    AUTO_NOTEBOOK struct notebook *notebook = parse(DOCUMENT(CODE("")));
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, KIB);
    collector_begin(collector, notebook->cells[0]);
    for (int i = 0; i < 1000; i++)
        deliver(collector, "stream", "{'text':'0123456789'}");
    deliver(collector, "execute_reply", "{'status':'error','ename':'Late','evalue':'but kept'}");
    AUTO_FREE char *text = written(notebook);
    assert_in_range(strlen(text), KIB, 3 * KIB);
    assert_contains(text, "of output left out: a notebook holds at most 1 KiB");
    assert_contains(text, "Late: but kept");
}

TEST(cleared_output_does_not_count_against_the_limit)
{
    AUTO_NOTEBOOK struct notebook *notebook = parse(DOCUMENT(CODE("")));
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, KIB);
    collector_begin(collector, notebook->cells[0]);
    for (int i = 0; i < 1000; i++) {
        deliver(collector, "clear_output", "{'wait':true}");
        deliver(collector, "stream", "{'text':'frame'}");
    }
    collector_finish(collector);
    assert_int_equal(notebook->cells[0]->outputs.count, 1);
    assert_bytes(output_field(notebook->cells[0]->outputs.items, "text"), "\"frame\"");
}

TEST(one_update_of_many_displays_cannot_pass_the_limit)
{
    AUTO_NOTEBOOK struct notebook *notebook = parse(DOCUMENT(CODE("")));
    AUTO_COLLECTOR struct collector *collector = collector_new(notebook, 64 * KIB);
    collector_begin(collector, notebook->cells[0]);
    for (int i = 0; i < 200; i++)
        deliver(collector, "display_data", "{'transient':{'display_id':'d'}}");
    AUTO_FREE char *update =
        xasprintf("{'transient':{'display_id':'d'},'data':{'text/plain':'%10000s'}}", "");
    deliver(collector, "update_display_data", update);
    collector_finish(collector);
    AUTO_FREE char *text = written(notebook);
    assert_in_range(strlen(text), 10000, 128 * KIB);
    assert_contains(text, "of output left out");
}

TEST(a_parameter_is_typed_as_python_would_read_it)
{
    static const char *const CASES[][2] = {
        {"True", "true"},
        {"true", "\"true\""},
        {"None", "null"},
        {"-007", "-7"},
        {"0", "0"},
        {"1_000", "1000"},
        {"1e3", "1000.0"},
        {".1", "0.1"},
        {"nan", "NaN"},
        {"-inf", "-Infinity"},
        {"0x10", "\"0x10\""},
        {"2026-01-31", "\"2026-01-31\""},
        {"", "\"\""},
        {"_1", "\"_1\""},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_BUFFER struct buffer parameters = {0};
        parameters_set(&parameters, "x", CASES[i][0], false);
        assert_bytes(scan_get(buffer_view(&parameters), "x"), CASES[i][1]);
    }
}

TEST(parameters_follow_the_defaults_in_the_language_of_the_kernel)
{
    static const char *const CASES[][2] = {
        {"python", "# Parameters\nx = [True, None, {\"k\": \"$\\\"\\n\"}, -float(\"inf\")]\n"},
        {"R", "# Parameters\nx = list(TRUE, NULL, list(\"k\" = \"$\\\"\\n\"), -Inf)\n"},
        {"julia", "# Parameters\nx = [true, nothing, Dict(\"k\" => \"\\$\\\"\\n\"), -Inf]\n"},
    };
    const struct bytes values = BYTES("{\"x\":[true,null,{\"k\":\"$\\\"\\n\"},-Infinity]}");
    AUTO_NOTEBOOK struct notebook *notebook =
        parse(DOCUMENT(CODE("") "," TAGGED("parameters") "," CODE("")));
    struct error err;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_int_equal(parameters_inject(notebook, values, CASES[i][0], &err), 0);
        assert_int_equal(notebook->count, 4);
        assert_string_equal(notebook->cells[2]->source.data, CASES[i][1]);
    }
    assert_int_equal(parameters_inject(notebook, values, "cobol", &err), -1);
    assert_int_equal(parameters_inject(notebook, BYTES("{\"a;b\":1}"), "python", &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_written_back_as_they_were_spelled),
        cmocka_unit_test(missing_invalid_and_repeated_ids_are_replaced_and_good_ones_kept),
        cmocka_unit_test(a_notebook_from_before_ids_keeps_its_version),
        cmocka_unit_test(what_is_no_notebook_is_refused_with_the_cause),
        cmocka_unit_test(malformed_outputs_become_valid_ones),
        cmocka_unit_test(past_the_limit_a_cell_says_what_was_lost_and_keeps_its_error),
        cmocka_unit_test(cleared_output_does_not_count_against_the_limit),
        cmocka_unit_test(one_update_of_many_displays_cannot_pass_the_limit),
        cmocka_unit_test(a_parameter_is_typed_as_python_would_read_it),
        cmocka_unit_test(parameters_follow_the_defaults_in_the_language_of_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
