#include "tests/unit/unit.h"

#include <math.h>

#include "kernelhost/grading/collect/lms_name.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/grading/exports/csv.h"
#include "notebooks/nbgrader/lateness.h"

#define DAY 86400

static struct timestamp in_utc(const char *text)
{
    struct error err;
    double moment;
    return moment_text(moment_parse(bytes_of(text), &moment, &err) < 0 ? NAN : moment, false);
}

TEST(times_are_read_as_people_and_programs_write_them)
{
    static const char *const SAME[] = {
        "2026-03-06 17:00:00.000000 UTC\n",
        "2026-03-06T17:00:00Z",
        "2026-03-06 17:00",
        "2026-03-06 12:00:00 -0500",
        "2026-03-06T22:30:00+05:30",
        "2026-03-06 09:00 PST",
        "2026-03-06 18:00 UTC+1",
        "2026-03-06 05:00 AoE",
        "2026-03-06 5:00 PM",
        "2026/03/06 5pm",
        "06.03.2026, 17:00",
        "6 Mar 2026 17:00",
        "06-Mar-2026 17:00",
        "March 6th, 2026 at 5:00\u202fPM",
        "Friday, 6 March 2026, 5:00 PM",
        "Fri Mar  6 17:00:00 UTC 2026",
        "Fri Mar  6 20:00:00 +03 2026",
        "Fri 06 Mar 2026 12:00:00 PM EST",
        "Fri, 06 Mar 2026 18:00:00 +0100",
        "17:00 on Mar. 6, 2026",
    };
    for (size_t i = 0; i < COUNT_OF(SAME); i++)
        if (!same(in_utc(SAME[i]).text, "2026-03-06 17:00:00"))
            fail_msg("\"%s\" was read as \"%s\"", SAME[i], in_utc(SAME[i]).text);
    assert_string_equal(in_utc("2026-10-01").text, "2026-10-01 23:59:59");
    assert_string_equal(in_utc("2026-10-01 12:05 AM").text, "2026-10-01 00:05:00");
    assert_string_equal(in_utc("2026-10-01 18:00:00.123456").text, "2026-10-01 18:00:00.123456");
}

TEST(a_time_that_could_be_two_is_refused)
{
    static const char *const UNCLEAR[] = {
        "01/10/2026",
        "01-10-2026",
        "01-10-26 10:00",
        "6 March 17:00",
        "2026-02-30 10:00",
        "2026-10-01 18:00 CST",
        "2026-10-01 18:00 19:00",
        "2026-10-01 18:00:99",
        "2026-10-01 18",
        "2026-10-01 18:00 ../../../etc/passwd",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(UNCLEAR); i++)
        if (in_utc(UNCLEAR[i]).text[0])
            fail_msg("\"%s\" was read as \"%s\"", UNCLEAR[i], in_utc(UNCLEAR[i]).text);
}

static double penalty(const char *rule, const char *cap, double late)
{
    struct late_policy policy = {.grace = 60};
    struct error err;
    return late_policy_parse(rule, &policy, &err) < 0 || late_cap_parse(cap, &policy, &err) < 0
               ? NAN
               : late_penalty(&policy, late, 20);
}

TEST(a_penalty_is_taken_for_each_period_begun_up_to_its_cap)
{
    assert_true(penalty("10%/day", "none", 60) == 0);
    assert_true(penalty("10% per day", "none", DAY) == 2);
    assert_true(penalty("10% / day", "none", DAY + 1) == 4);
    assert_true(penalty("0.5/12h", "none", DAY) == 1);
    assert_true(penalty("2 points a week", "none", 8 * DAY) == 4);
    assert_true(penalty("3", "none", 9 * DAY) == 3);
    assert_true(penalty("zero", "none", 61) == 20);
    assert_true(penalty("none", "none", DAY) == 0);
    assert_true(penalty("10%/day", "25%", 9 * DAY) == 5);
    assert_true(penalty("10%/day", "0", 9 * DAY) == 0);
    assert_true(isnan(penalty("-1", "none", DAY)) && isnan(penalty("10%/", "none", DAY)) &&
                isnan(penalty("a lot", "none", DAY)) && isnan(penalty("1", "1/day", DAY)));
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

TEST(names_are_compared_by_their_letters)
{
    assert_true(same_words("Problem Set\u00a01", "problem_set1"));
    assert_true(same_words("BÄR, Jo", "ba\u0308rjo"));
    assert_false(same_words("hw1", "hw10"));
    assert_false(same_words("김", "감"));
    assert_false(same_words("-", ""));
}

TEST(a_downloaded_files_name_says_whose_it_is)
{
    static const char *const CASES[][2] = {
        {"lovelaceada_4711_90210_ps1.ipynb", "lovelaceada_|4711|ps1.ipynb|0"},
        {"all/o_hara_LATE_7_8_1_2_x.ipynb", "o_hara|7|1_2_x.ipynb|1"},
        {"team3_7_8_ps1/lib/a_1_2_b.py", "team3_|7|ps1/lib/a_1_2_b.py|0"},
        {"LATE_anon_x7Kq2_90210_ps1.ipynb", "anon_x7Kq2|anon_x7Kq2|ps1.ipynb|1"},
        {"lee_7_text.html", "lee_|7|text.html|0"},
        {"Jo Bär_815_assignsubmission_file/a_1_2_b.py", "Jo Bär|815|a_1_2_b.py|0"},
        {"x/Jo Bär_815_assignsubmission_file_/d/ps1.ipynb", "Jo Bär|815|d/ps1.ipynb|0"},
        {"Jo_815_assignsubmission_file_my_ps1.ipynb", "Jo|815|my_ps1.ipynb|0"},
        {"Default group_assignsubmission_file/a.zip", "Default group|Default group|a.zip|0"},
    };
    struct lms_name name;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_true(lms_name_parse(CASES[i][0], &name));
        AUTO_FREE char *found =
            xasprintf("%s|%s|%s|%d", name.person, name.id, name.file, name.late);
        assert_string_equal(found, CASES[i][1]);
        lms_name_free(&name);
    }
    assert_false(lms_name_parse("ps1_2026_final.ipynb", &name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_as_people_and_programs_write_them),
        cmocka_unit_test(a_time_that_could_be_two_is_refused),
        cmocka_unit_test(a_penalty_is_taken_for_each_period_begun_up_to_its_cap),
        cmocka_unit_test(csv_fields_keep_their_place_and_lose_their_quotes),
        cmocka_unit_test(names_are_compared_by_their_letters),
        cmocka_unit_test(a_downloaded_files_name_says_whose_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
