#include <ctype.h>

#include "base/assets.h"
#include "kernelhost/grading/course/identical.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/reports/class_statistics.h"
#include "kernelhost/grading/reports/pages.h"
#include "notebooks/html/html.h"

#define TALLEST_BAR 120.0 /* pixels */

/* The rows of the three tables that name students. */
struct page {
    struct class_statistics statistics;
    struct buffer warnings, differences, students;
    struct identical identical;
};

static void page_free(struct page *page)
{
    statistics_free(&page->statistics);
    buffer_free(&page->warnings);
    buffer_free(&page->differences);
    buffer_free(&page->students);
    identical_free(&page->identical);
}

static void add_path_part(struct buffer *out, const char *name)
{
    buffer_add_char(out, '/');
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        buffer_printf(out, isalnum(*c) || strchr("-_.", *c) ? "%c" : "%%%02X", *c);
}

/* Begins a row with a link to the student's feedback on that notebook. */
static void begin_row(struct buffer *out, const struct result *result,
                      const struct notebook_result *scored)
{
    if (!result->submitted) {
        markup(out, "<tr><td>{}", result->student);
        return;
    }
    markup(out, "<tr><td><a href=\"../{}", course_stage(result->assignment->course, "feedback"));
    add_path_part(out, result->student);
    add_path_part(out, result->assignment->name);
    add_path_part(out, scored->master->name);
    markup(out, ".html\">{}</a>", result->student);
}

static void add_warnings(struct buffer *out, const struct result *result)
{
    if (result_status(result) == GRADE_STATUS_NOT_GRADED) {
        begin_row(out, result, result->notebooks);
        markup(out, "<td class=\"bad\"><p>Not graded: {}.</p>\n", result->problem);
    }
    bool doubtful = result_status(result) == GRADE_STATUS_NEEDS_REVIEW;
    for (size_t i = 0; doubtful && i < result->assignment->count; i++) {
        AUTO_STRINGS struct strings warnings = {0};
        notebook_list_warnings(&result->notebooks[i], &warnings);
        if (!warnings.count)
            continue;
        begin_row(out, result, &result->notebooks[i]);
        markup(out, "<td>");
        for (size_t c = 0; c < warnings.count; c++)
            markup(out, "<p>{}</p>\n", warnings.items[c]);
    }
}

static void add_differences(struct buffer *out, const struct result *result,
                            const struct notebook_result *scored)
{
    AUTO_BUFFER struct buffer reasons = {0};
    struct totals totals = notebook_totals(scored);
    if (scored->nbgrader_failure[0] && totals.tests)
        markup(&reasons, "<p>{}</p>", scored->nbgrader_failure);
    for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
         mark++) {
        AUTO_FREE char *name = question_name(result, scored, mark);
        if (!scored->nbgrader_failure[0] && mark->nbgrader.points != mark->score.points)
            markup(&reasons, "<p>{}: {}</p>", name, mark->nbgrader.cause);
    }
    if (!reasons.size)
        return;
    begin_row(out, result, scored);
    markup(out, "<td class=\"figure\">{}<td class=\"figure\">{}<td>",
           points_text(totals.tests).text, points_text(totals.nbgrader).text);
    buffer_printf(out, "%s\n", reasons.data);
}

static void add_student(struct buffer *out, const struct result *result)
{
    static const char *const TONES[GRADE_STATUS_COUNT] = {"good", "mixed", "bad", "open"};
    enum grade_status status = result_status(result);
    AUTO_FREE char *lateness = late_describe(result);
    begin_row(out, result, result->notebooks);
    markup(out, "<td class=\"figure\">{}<td class=\"figure {}\">{}<td>",
           result_has_score(result) ? points_text(result_totals(result).score).text : "",
           TONES[status], grade_status_name(status));
    if (status == GRADE_STATUS_NOT_GRADED)
        markup(out, "<p>{}</p>", result->problem);
    if (lateness)
        markup(out, "<p>{}</p>", lateness);
    for (size_t i = 0; i < result->assignment->count; i++)
        for (size_t n = 0; n < result->notebooks[i].notes.count; n++)
            markup(out, "<p>{}</p>", result->notebooks[i].notes.items[n].text);
    markup(out, "\n");
}

static void gather(void *context, const struct result *result)
{
    struct page *page = context;
    statistics_add(&page->statistics, result);
    identical_add(&page->identical, result);
    add_warnings(&page->warnings, result);
    for (size_t i = 0; result_has_score(result) && i < result->assignment->count; i++)
        add_differences(&page->differences, result, &result->notebooks[i]);
    add_student(&page->students, result);
}

static void add_figures(struct buffer *out, const struct class_statistics *statistics)
{
    size_t scored = statistics_scored(statistics);
    buffer_printf(out, "<div class=\"figures\"><p><b>%.1f</b>mean, of %s</p>",
                  scored ? statistics->sum / (double)scored : 0,
                  points_text(statistics->maximum).text);
    for (enum grade_status status = 0; status < GRADE_STATUS_COUNT; status++)
        if (statistics->statuses[status] || status != GRADE_STATUS_NOT_SUBMITTED)
            buffer_printf(out, "<p><b>%zu</b>%s</p>", statistics->statuses[status],
                          grade_status_name(status));
    markup(out, "</div>\n");
}

static void add_histogram(struct buffer *out, const struct class_statistics *statistics)
{
    size_t tallest = 1;
    for (size_t i = 0; i < statistics->bin_count; i++)
        tallest = MAX(tallest, statistics->bins[i]);
    markup(out, "<h2>Scores</h2>\n<div class=\"histogram\">\n");
    for (size_t i = 0; i < statistics->bin_count; i++) /* %.0zu prints nothing for 0 */
        buffer_printf(out, "<div>%.0zu<i style=\"height:%.0fpx\"></i><span>%s</span></div>\n",
                      statistics->bins[i],
                      TALLEST_BAR * (double)statistics->bins[i] / (double)tallest,
                      points_text(statistics->bin_width * (double)i).text);
    markup(out, "</div>\n");
}

static void add_questions(struct buffer *out, const struct class_statistics *statistics)
{
    markup(out, "<h2>Questions</h2>\n<table class=\"report\">\n<tr><th>Question"
                "<th class=\"figure\">Mean<th class=\"figure\">Full marks<th class=\"meter\">\n");
    for (size_t i = 0; i < statistics->question_count; i++) {
        const struct question_statistics *question = &statistics->questions[i];
        double scored = (double)MAX(question->scored, 1);
        double rate = 100 * (double)question->full / scored;
        markup(out, "<tr><td>{} <span class=\"faint\">{}</span>", question->title,
               same(question->title, question->name) ? "" : question->name);
        if (question->awaiting)
            buffer_printf(out, "<td><td><td class=\"open\">%zu to mark by hand\n",
                          question->awaiting);
        else
            buffer_printf(out,
                          "<td class=\"figure\">%.1f of %s<td class=\"figure\">%.0f%%"
                          "<td class=\"meter\"><i style=\"width:%.0f%%\"></i>\n",
                          question->points / scored, points_text(question->role->points).text, rate,
                          rate);
    }
    markup(out, "</table>\n");
}

static void add_table(struct buffer *out, const char *title, const char *headings,
                      const struct buffer *rows, const char *otherwise)
{
    markup(out, "<h2>{}</h2>\n", title);
    if (rows->size)
        buffer_printf(out, "<table class=\"report\">\n<tr>%s\n%s</table>\n", headings, rows->data);
    else
        markup(out, "<p class=\"faint\">{}</p>\n", otherwise);
}

static void add_list(struct buffer *out, const char *title, const struct strings *sentences)
{
    if (!sentences->count)
        return;
    markup(out, "<h2>{}</h2>\n<ul>\n", title);
    for (size_t i = 0; i < sentences->count; i++)
        markup(out, "<li>{}\n", sentences->items[i]);
    markup(out, "</ul>\n");
}

static void add_causes(struct buffer *out, const struct class_statistics *statistics)
{
    AUTO_BUFFER struct buffer rows = {0};
    for (size_t i = 0; i < statistics->cause_count; i++) {
        const struct cause_statistics *cause = &statistics->causes[i];
        AUTO_FREE char *names = strings_join(&cause->students, ", ");
        markup(&rows, "<tr><td>{}<td>{}<p class=\"faint\">{}</p>",
               statistics->questions[cause->question].name, cause->cause, cause->example);
        buffer_printf(&rows, "<td class=\"figure\">%zu", cause->count);
        markup(&rows, "<td>{}{}\n", names,
               cause->count > cause->students.count ? " and others" : "");
    }
    if (statistics->uncounted)
        buffer_printf(&rows, "<tr><td><td>other causes<td class=\"figure\">%zu<td>\n",
                      statistics->uncounted);
    add_table(out, "Why points were lost",
              "<th>Question<th>Cause<th class=\"figure\">Students<th>Who", &rows, "None were.");
}

static void add_heading(struct buffer *out, const struct assignment *assignment,
                        const struct result *solution)
{
    struct timestamp due = moment_text(assignment->due, false);
    html_page_begin(out, assignment->name, asset_get(PAGES_STYLE), HTML_UNTRUSTED);
    markup(out, "<header><h1>{}</h1><p>", assignment->name);
    if (due.text[0])
        markup(out, "Due {} UTC. ", due.text);
    markup(out, "Graded with the tests in {}{}. Not for students: it may quote hidden tests.</p>",
           assignment->origin, assignment->settings.strict ? ", by nbgrader's rules" : "");
    markup(out, "</header>\n");

    struct totals own = solution ? result_totals(solution) : (struct totals){0};
    if (own.tests < own.tests_maximum)
        markup(out,
               "<p class=\"notice\">The solution itself earns only {} automatic points. "
               "<code>--validate</code> says why.</p>\n",
               points_out_of(own.tests, own.tests_maximum).text);
}

int class_page(struct buffer *out, const struct student_list *students,
               const struct result *solution, const struct strings *changes, struct error *err)
{
    AUTO(page_free) struct page page = {statistics_new(students->assignment)};
    if (student_list_visit(students, gather, &page, err) < 0)
        return -1;
    statistics_sort(&page.statistics);
    AUTO_STRINGS struct strings identical = {0}, unrefereed = {0};
    identical_describe(&page.identical, &identical);
    list_unrefereed(solution, &unrefereed);

    add_heading(out, students->assignment, solution);
    add_figures(out, &page.statistics);
    add_table(out, "Who needs a person", "<th>Student<th>Why", &page.warnings, "Nobody.");
    add_list(out, "Scores that this run changed", changes);
    add_list(out, "Identical submissions", &identical);
    add_list(out, "Tests that ran in the students' own kernels", &unrefereed);
    add_histogram(out, &page.statistics);
    add_questions(out, &page.statistics);
    add_causes(out, &page.statistics);
    add_table(out, "Where nbgrader would score differently",
              "<th>Student<th class=\"figure\">Here<th class=\"figure\">nbgrader<th>Why it differs",
              &page.differences, "Nowhere.");
    add_table(out, "Students",
              "<th>Student<th class=\"figure\">Score<th class=\"figure\">Status<th>Notes",
              &page.students, "Nothing has been handed in.");
    html_page_end(out);
    return 0;
}
