#include "tests/unit/unit.h"

#include "notebooks/nbgrader/hint.h"
#include "notebooks/nbgrader/region.h"
#include "notebooks/nbgrader/score.h"

TEST(a_checksum_is_nbgraders)
{
    AUTO(cell_free) struct cell *cell = cell_new(CELL_MARKDOWN, BYTES("YOUR ANSWER HERE"));
    struct role role = {.grade = true, .solution = true, .points = 2, .id = "q4"};
    assert_string_equal(role_checksum(cell, &role).text, "ffc643eb7282426b2e58486906878d55");
    assert_string_equal(python_float(0.1).text, "0.1");
    assert_string_equal(python_float(1.0 / 3).text, "0.3333333333333333");
}

TEST(a_solution_becomes_a_stub_at_its_own_indent)
{
    AUTO_BUFFER struct buffer kept = {0};
    AUTO_BUFFER struct buffer removed = {0};
    struct error err;
    struct bytes source = BYTES("def f():\n  # BEGIN SOLUTION\n  return 1\n  # END SOLUTION\n");
    assert_int_equal(region_remove(source, REGION_SOLUTION, "a\nb", &kept, &removed, &err), 1);
    assert_string_equal(kept.data, "def f():\n  a\n  b\n");
    assert_string_equal(removed.data, "  return 1\n");
}

TEST(unbalanced_regions_are_refused)
{
    static const char *const SOURCES[] = {"BEGIN SOLUTION", "begin solution\nx\nEND SOLUTION",
                                          "BEGIN SOLUTION\nBEGIN SOLUTION\nEND SOLUTION"};
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        AUTO_BUFFER struct buffer kept = {0};
        struct error err;
        assert_int_equal(
            region_remove(bytes_of(SOURCES[i]), REGION_SOLUTION, "", &kept, NULL, &err), -1);
    }
}

TEST(a_tests_last_value_earns_points_only_if_it_can_be_read)
{
    static const struct {
        const char *printed;
        enum value expected;
        enum outcome outcome;
        double points;
    } CASES[] = {
        {"None", VALUE_NONE, OUTCOME_PASSED, 3},
        {"1.5", VALUE_NUMBER, OUTCOME_PARTIAL, 1.5},
        {"0", VALUE_NUMBER, OUTCOME_FAILED, 0},
        {"np.int64(0)", VALUE_NUMBER, OUTCOME_FAILED, 0},
        {"3.0000000000000004", VALUE_NUMBER, OUTCOME_PASSED, 3},
        {"4", VALUE_NUMBER, OUTCOME_UNREADABLE, 0},
        {"-1", VALUE_NUMBER, OUTCOME_UNREADABLE, 0},
        {"nan", VALUE_NUMBER, OUTCOME_UNREADABLE, 0},
        {"None", VALUE_NUMBER, OUTCOME_UNREADABLE, 0},
        {"[1, 2]", VALUE_NUMBER, OUTCOME_UNREADABLE, 0},
        {"[1, 2]", VALUE_UNKNOWN, OUTCOME_UNREADABLE, 0},
        {"[1, 2]", VALUE_OTHER, OUTCOME_PASSED, 3},
        {"True", VALUE_TRUE, OUTCOME_PASSED, 3},
        {"False", VALUE_TRUE, OUTCOME_FAILED, 0},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct evidence evidence = {OUTCOME_PASSED};
        evidence_read_value(&evidence, bytes_of(CASES[i].printed));
        struct score score = score_test(&evidence, &(struct outputs){0}, 3, CASES[i].expected);
        if (score.outcome != CASES[i].outcome || score.points != CASES[i].points)
            fail_msg("%s: %s, %g", CASES[i].printed, outcome_name(score.outcome), score.points);
    }
}

TEST(silence_is_not_a_pass)
{
    struct outputs none = {0};
    struct evidence unrun = {0}, unseen = {OUTCOME_PASSED}, late = {OUTCOME_TIMEOUT, VALUE_NONE};
    assert_true(score_test(&unrun, &none, 3, VALUE_NONE).points == 0);
    assert_true(score_test(&unseen, &none, 3, VALUE_NONE).points == 0);
    assert_true(score_test(&late, &none, 3, VALUE_NONE).points == 0);
    assert_true(score_test_as_nbgrader(&unrun, &none, 3).points == 0);
    assert_true(score_test_as_nbgrader(&unseen, &none, 3).points == 3);
}

TEST(a_hint_is_the_instructors_message_and_never_a_value)
{
    static const struct {
        const char *source, *failure, *hint;
    } CASES[] = {
        {"assert f(1) == 2, 'One'\nassert f(\n3), (\"Two, \"\n\"too\")", "Two, too", "Two, too"},
        {"assert f(3) == 9, 'f(3) should be 9.'", "f(3) should be 9.", "f(…) should be …."},
        {"assert a == b, f'Wanted {b!r} here'", "Wanted 7 here", "Wanted … here"},
        {"assert a == b, 'Wanted ' + str(b)", "Wanted 7", "Wanted …"},
        {"assert f('ab') == 'ba', 'Is it ba?'", "Is it ba?", "Is it …?"},
        {"assert_equal(f(1), 2, 'Look again')", "1 != 2 : Look again", "Look again"},
        {"np.testing.assert_allclose(a, b, err_msg='Units?')", "Not equal\nUnits?", "Units?"},
        {"if f(1): raise ValueError('Why?')", "Why?", "Why?"},
        {"assert_equal(f(1), 'secret')", "'x' != 'secret'", ""},
        {"assert f('input') == 1 # 'input'", "input", ""},
        {"assert_raises(KeyError, f, 'input')", "input", ""},
        {"assert f(1), 'Unclosed", "other", ""},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_BUFFER struct buffer hint = {0};
        hint_find(&hint, bytes_of(CASES[i].source), bytes_of(CASES[i].failure));
        assert_string_equal(buffer_view(&hint).data, CASES[i].hint);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checksum_is_nbgraders),
        cmocka_unit_test(a_solution_becomes_a_stub_at_its_own_indent),
        cmocka_unit_test(unbalanced_regions_are_refused),
        cmocka_unit_test(a_tests_last_value_earns_points_only_if_it_can_be_read),
        cmocka_unit_test(silence_is_not_a_pass),
        cmocka_unit_test(a_hint_is_the_instructors_message_and_never_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
