#include "tests/unit/unit.h"

#include <math.h>

#include "kernelhost/grading/exports/csv.h"
#include "notebooks/nbgrader/lateness.h"
#include "notebooks/nbgrader/region.h"
#include "notebooks/nbgrader/score.h"

#define DAY 86400.0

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

static double moment(const char *text)
{
    struct error err;
    double value;
    return moment_parse(bytes_of(text), &value, &err) < 0 ? NAN : value;
}

TEST(times_are_read_as_people_and_programs_write_them)
{
    static const char *const SAME[] = {
        "2026-10-01 18:00:00.000000 UTC\n", "2026-10-01T18:00:00Z",      "2026-10-01 18:00",
        "2026-10-01 13:00:00 -0500",        "2026-10-01T23:30:00+05:30", "2026-10-01 11:00 PDT",
    };
    for (size_t i = 0; i < COUNT_OF(SAME); i++)
        assert_string_equal(moment_text(moment(SAME[i]), false).text, "2026-10-01 18:00:00");
    assert_string_equal(moment_text(moment("2026-10-01"), false).text, "2026-10-01 23:59:59");
    assert_string_equal(moment_text(moment("2026-10-01 18:00:00.123456"), false).text,
                        "2026-10-01 18:00:00.123456");

    static const char *const UNCLEAR[] = {"01/10/2026", "2026-02-30 10:00", "2026-10-01 18:00 CST",
                                          "2026-10-01 06:00 PM",
                                          "2026-10-01 18:00 ../../../etc/passwd"};
    for (size_t i = 0; i < COUNT_OF(UNCLEAR); i++)
        assert_true(isnan(moment(UNCLEAR[i])));
}

static double penalty(const char *rule, double late)
{
    struct late_policy policy = {.grace = 60};
    struct error err;
    return late_policy_parse(rule, &policy, &err) < 0 ? NAN : late_penalty(&policy, late, 20);
}

TEST(a_penalty_is_taken_for_each_period_begun)
{
    assert_true(penalty("10%/day", 60) == 0);
    assert_true(penalty("10%/day", DAY) == 2);
    assert_true(penalty("10% / day", DAY + 1) == 4);
    assert_true(penalty("0.5/12h", DAY) == 1);
    assert_true(penalty("3", 9 * DAY) == 3);
    assert_true(penalty("zero", 61) == 20);
    assert_true(penalty("none", DAY) == 0);
    assert_true(isnan(penalty("-1", DAY)) && isnan(penalty("10%/", DAY)) &&
                isnan(penalty("a lot", DAY)));
}

TEST(csv_fields_keep_their_place_and_lose_their_quotes)
{
    AUTO_CSV struct csv csv = {0};
    struct error err;
    assert_int_equal(csv_parse(BYTES("a,\"b,\"\"c\"\"\n\",\r\n\r d"), ',', &csv, &err), 0);
    assert_int_equal(csv.count, 3);
    assert_int_equal(csv.rows[0].count, 3);
    assert_string_equal(csv_value(&csv.rows[0], 1), "b,\"c\"");
    assert_bytes(csv.rows[0].fields[1].raw, "\"b,\"\"c\"\"\n\"");
    assert_string_equal(csv_value(&csv.rows[2], 0), "d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checksum_is_nbgraders),
        cmocka_unit_test(a_solution_becomes_a_stub_at_its_own_indent),
        cmocka_unit_test(unbalanced_regions_are_refused),
        cmocka_unit_test(a_tests_last_value_earns_points_only_if_it_can_be_read),
        cmocka_unit_test(silence_is_not_a_pass),
        cmocka_unit_test(times_are_read_as_people_and_programs_write_them),
        cmocka_unit_test(a_penalty_is_taken_for_each_period_begun),
        cmocka_unit_test(csv_fields_keep_their_place_and_lose_their_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
