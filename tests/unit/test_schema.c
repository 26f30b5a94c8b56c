#include "tests/unit/unit.h"

#include "base/json_schema.h"
#include "base/json_view.h"
#include "kernelhost/governance/expectation.h"

/* Cases are written with ' for ". */
static char *json(const char *text)
{
    char *copy = xstrdup(text);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

TEST(each_keyword_passes_one_value_and_says_where_another_fails)
{
    static const char *const CASES[][4] = {
        {"{'type':'integer'}", "1.0", "1.5", "value must be an integer, but is 1.5"},
        {"{'type':['string','null']}", "null", "0", "must have one of the types"},
        {"{'enum':[{'a':1,'b':'a'}]}", "{'b':'\\u0061','a':1.0}", "{'a':true,'b':'a'}", "one of"},
        {"{'const':9007199254740993}", "9007199254740993", "9007199254740992", "must be 9"},
        {"{'minimum':0.10000000000000001}", "0.1", "0.09", "at least"},
        {"{'maximum':1}", "'no number'", "1.01", "at most 1, but is 1.01"},
        {"{'exclusiveMinimum':0}", "1e-9", "-0.0", "more than"},
        {"{'exclusiveMaximum':0}", "-1", "0", "less than"},
        {"{'multipleOf':0.01}", "19.07", "19.075", "multiple of"},
        {"{'maxLength':1}", "'\\ud83d\\ude00'", "'ab'", "at most 1 characters, but has 2"},
        {"{'minItems':1}", "[0]", "[]", "at least 1 items"},
        {"{'maxProperties':0}", "{}", "{'a':1}", "at most 0 fields"},
        {"{'uniqueItems':true}", "[1,true,'1']", "[1,2,1.0]", "twice"},
        {"{'contains':{'const':2}}", "[1,2]", "[1]", "an item that matches"},
        {"{'prefixItems':[{'const':0}],'items':false}", "[0]", "[0,1]", "value[1] is not allowed"},
        {"{'items':{'properties':{'price':{'minimum':0}}}}", "[{'price':0}]", "[{},{'price':-5}]",
         "value[1].price must be at least 0, but is -5"},
        {"{'properties':{'a':{'minimum':0}}}", "{'a':0}", "{'\\u0061':-1,'a':0}", "at least"},
        {"{'required':['a']}", "{'a':null}", "{'b':1}", "must have the field 'a'"},
        {"{'properties':{'a':{}},'additionalProperties':false}", "{'a':1}", "{'b c':1}",
         "value['b c'] is not allowed"},
        {"{'propertyNames':{'maxLength':1}}", "{'a':1}", "{'ab':1}", "has the field 'ab'"},
        {"{'anyOf':[{'type':'null'},{'minimum':1}]}", "1", "0", "be null, but is 0; or value must"},
        {"{'oneOf':[{'minimum':0},{'maximum':1}]}", "2", "1", "only one of"},
        {"{'allOf':[true,{'not':{'const':1}}]}", "2", "1", "must not match"},
        {"{'if':{'minimum':0},'then':{'const':1},'else':{'const':-1}}", "-1", "2", "must be 1"},
        {"{'$defs':{'n':{'type':'array','items':{'$ref':'#/$defs/n'}}},'$ref':'#/$defs/n'}", "[[]]",
         "[[],[1]]", "value[1][0] must be an array"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_FREE char *schema = json(CASES[i][0]);
        AUTO_FREE char *good = json(CASES[i][1]);
        AUTO_FREE char *bad = json(CASES[i][2]);
        AUTO_FREE char *words = json(CASES[i][3]);
        struct error err = {0};
        if (schema_check(bytes_of(schema), &err) < 0 ||
            schema_match(bytes_of(schema), bytes_of(good), &err) < 0 ||
            schema_match(bytes_of(schema), bytes_of(bad), &err) == 0 || !strstr(err.text, words))
            fail_msg("%s: %s", schema, err.text);
    }
}

TEST(a_schema_that_cannot_be_checked_in_full_is_refused)
{
    static const char *const CASES[] = {
        "{'pattern':'a'}",
        "{'items':{'format':'date'}}",
        "{'$defs':{'a':{'minimun':1}}}",
        "{'type':'float'}",
        "{'minimum':'1'}",
        "{'$ref':'#/$defs/missing'}",
        "{'items':[{}]}",
        "{'required':'a'}",
        "{'multipleOf':0}",
        "[]",
        "{'$ref':'other.json'}",
        "{'':1}",
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_FREE char *schema = json(CASES[i]);
        struct error err;
        if (schema_check(bytes_of(schema), &err) == 0)
            fail_msg("%s", schema);
        assert_int_equal(err.kind, ERROR_USAGE);
    }
}

TEST(a_check_that_would_never_end_passes_nothing)
{
    struct error err;
    struct bytes endless = BYTES("{\"not\":{\"anyOf\":[{\"$ref\":\"#\"},{\"$ref\":\"#\"}]}}");
    assert_int_equal(schema_match(endless, BYTES("1"), &err), -1);
    assert_non_null(strstr(err.text, "could not be checked"));
}

static struct message *judge(const char *content)
{
    AUTO_MESSAGE struct message *plain =
        message_make(CHANNEL_SHELL, "execute_request", "s", NULL, BYTES("{}"));
    AUTO_MESSAGE struct message *request = message_with(
        plain, PART_METADATA, BYTES("{\"kernelhost\":{\"expect\":[true,{\"type\":\"number\"}]}}"));
    AUTO_FREE char *text = json(content);
    AUTO_MESSAGE struct message *reply =
        message_make(CHANNEL_SHELL, "execute_reply", "k", request, bytes_of(text));
    return expectation_judge(request, reply);
}

TEST(a_reply_passes_only_with_a_value_that_matches_as_the_client_will_read_it)
{
    assert_null(judge("{'status':'ok','value':1}"));
    assert_null(judge("{'status':'error'}"));
    AUTO_MESSAGE struct message *missing = judge("{'status':'ok'}");
    AUTO_MESSAGE struct message *not_a_number = judge("{'status':'ok','value':NaN}");
    assert_true(scan_equals(message_field(missing, "ename"), UNEXPECTED_VALUE));
    assert_true(scan_equals(message_field(not_a_number, "ename"), UNEXPECTED_VALUE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_keyword_passes_one_value_and_says_where_another_fails),
        cmocka_unit_test(a_schema_that_cannot_be_checked_in_full_is_refused),
        cmocka_unit_test(a_check_that_would_never_end_passes_nothing),
        cmocka_unit_test(a_reply_passes_only_with_a_value_that_matches_as_the_client_will_read_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
