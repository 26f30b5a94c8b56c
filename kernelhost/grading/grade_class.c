#include "kernelhost/grading/grade_class.h"

#include <math.h>

#include "base/log.h"
#include "kernelhost/grading/course/hand_in.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/exports/marks_file.h"
#include "kernelhost/grading/gradebook/gradebook.h"
#include "kernelhost/grading/gradebook/term.h"

static int check_students(const struct strings *chosen, const struct assignment *assignment,
                          const struct strings *submitters, struct error *err)
{
    const char *stage = course_stage(assignment->course, "submitted");
    if (!submitters->count)
        return error_usage(err, "nothing has been handed in: there is no %s/STUDENT/%s", stage,
                           assignment->name);
    for (size_t i = 0; i < chosen->count; i++) {
        const char *student = chosen->items[i];
        if (!strings_contain(submitters, student))
            return error_usage(err, "there is no %s/%s/%s", stage, student, assignment->name);
        for (size_t j = 0; j < i; j++)
            if (same(student, chosen->items[j]))
                return error_usage(err, "--student %s is given twice", student);
    }
    return 0;
}

/* Feedback gets passed around, so the tests stay hidden while anyone's deadline is to come. */
static int decide_reveal(struct assignment *assignment, const struct strings *everyone,
                         struct error *err)
{
    struct settings *settings = &assignment->settings;
    if (settings->reveal_tests && isnan(assignment->due))
        log_warning(NULL, "the hidden tests are revealed, with no due date to wait for");
    for (size_t i = 0; settings->reveal_tests && i < everyone->count; i++) {
        AUTO_RESULT struct result *result = gradebook_load(assignment, everyone->items[i], err);
        if (!result)
            return -1;
        double extension = settings_extension(settings, result->student, assignment->due);
        result->extension = isnan(extension) ? result->extension : extension;
        double last = late_last_free_moment(result);
        settings->reveal_tests = !(last > clock_wall());
        if (!settings->reveal_tests)
            log_warning(NULL, "the hidden tests stay hidden, since %s has until %s UTC",
                        result->student, moment_text(last, false).text);
    }
    return 0;
}

static const json_t *students_in(const json_t *scores, const struct assignment *assignment)
{
    return json_object_get(json_object_get(scores, assignment->name), "students");
}

static struct number score_text(const json_t *score)
{
    return json_is_null(score) ? (struct number){"not graded"}
                               : points_text(json_number_value(score));
}

static int list_changes(const struct assignment *assignment, const json_t *before,
                        struct strings *changes, struct error *err)
{
    AUTO_JSON json_t *after = term_scores(assignment->gradebook, assignment->name, err);
    const char *student;
    json_t *entry;
    json_object_foreach ((json_t *)students_in(after, assignment), student, entry) {
        const json_t *was =
            json_object_get(json_object_get(students_in(before, assignment), student), "score");
        const json_t *is = json_object_get(entry, "score");
        if (was && !json_equal(was, is))
            strings_addf(changes, "%s: %s, was %s", student, score_text(is).text,
                         score_text(was).text);
    }
    return after ? 0 : -1;
}

/* Marks go on the answers as they are now, so after the run; a second pass renews the feedback. */
static int take_marks(struct grading *grading, const struct marks_file *marks,
                      const struct strings *students, struct error *err)
{
    int changed = marks_file_store(marks, grading->assignment, err);
    if (changed >= 0)
        log_info(NULL, "marks taken: %d new, %zu as they were", changed,
                 marks->count - (size_t)changed);
    return changed > 0 ? grading_run(grading, students, false, err) : changed;
}

static int run(struct grading *grading, const struct class_choices *choices,
               const struct marks_file *marks, struct run_report *report, struct error *err)
{
    const struct assignment *assignment = grading->assignment;
    const struct strings *students = report->chosen->count ? report->chosen : report->submitters;
    AUTO_JSON json_t *before = term_scores(assignment->gradebook, assignment->name, err);
    if (!before || grading_run(grading, students, choices->force || report->chosen->count, err) < 0)
        return -1;
    report->graded = grading->graded;
    if (choices->marks && take_marks(grading, marks, students, err) < 0)
        return -1;
    pool_free(&grading->pool);
    if (term_check_slip_days(assignment, err) < 0)
        return -1;
    return list_changes(assignment, before, &report->changes, err);
}

int grade_class(struct grading *grading, const struct class_choices *choices, struct error *err)
{
    struct assignment *assignment = grading->assignment;
    AUTO_STRINGS struct strings submitters = {0}, everyone = {0};
    AUTO_REPORTS struct reports reports = {choices->reports};
    AUTO_MARKS_FILE struct marks_file marks = {0};
    const struct strings *chosen = choices->students;
    if (hand_in_list(assignment, &submitters, &everyone, err) < 0 ||
        check_students(chosen, assignment, &submitters, err) < 0 ||
        reports_prepare(&reports, assignment, chosen->count ? chosen->count : submitters.count,
                        err) < 0 ||
        (choices->marks &&
         marks_file_load(choices->marks, assignment, &submitters, &marks, err) < 0))
        return -1;

    strings_extend(&everyone, &submitters);
    if (grading_begin(grading, err) < 0 ||
        grading_check_solution(grading, choices->force, err) < 0 ||
        gradebook_prepare(assignment, err) < 0 ||
        gradebook_add_roster(assignment, &everyone, err) < 0 ||
        decide_reveal(assignment, &everyone, err) < 0)
        return -1;
    settings_check_rules(&assignment->settings, &submitters, &everyone, assignment->due);

    struct run_report report = {assignment, grading->solution, &submitters, &everyone, chosen};
    int failures = run(grading, choices, &marks, &report, err) < 0
                       ? -1
                       : reports_write(&reports, &report, err);
    strings_free(&report.changes);
    return failures;
}
