#include "kernelhost/grading/reports/summary.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/reports/pages.h"

#define MAX_WIDTH 40
#define MAX_REMARK 100

/* Names come from folders and notebooks, and must not drive the terminal. */
static char *printable(const char *text)
{
    struct buffer safe = {0};
    text_escape_controls(&safe, bytes_of(text));
    return buffer_take(&safe);
}

void summary_print_lines(FILE *to, const char *indent, const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        AUTO_FREE char *line = printable(lines->items[i]);
        fprintf(to, "%s%s\n", indent, line);
    }
}

/* The one thing that the teacher most needs to hear. The class page has the rest. */
static char *remark(const struct result *result)
{
    AUTO_STRINGS struct strings remarks = {0};
    if (result_status(result) == GRADE_STATUS_NOT_GRADED)
        return xstrdup(result->problem);
    for (size_t i = 0; result->submitted && !result->reviewed && i < result->assignment->count; i++)
        notebook_list_warnings(&result->notebooks[i], &remarks);
    char *lateness = late_describe(result);
    if (lateness)
        strings_adopt(&remarks, lateness);
    for (size_t i = 0; i < result->assignment->count; i++)
        if (result->notebooks[i].notes.count)
            strings_add(&remarks, result->notebooks[i].notes.items[0].text);
    struct bytes first = bytes_of(remarks.count ? remarks.items[0] : "");
    return xasprintf("%.*s%s", BYTES_ARG(utf8_head(first, MAX_REMARK)),
                     first.size > MAX_REMARK ? "..." : "");
}

static const char *reason(const struct cell_score *mark)
{
    return mark->score.outcome == OUTCOME_FAILED && mark->detail[0] ? mark->detail
                                                                    : mark->score.cause;
}

static void print_questions(const struct result *result, int width)
{
    for (size_t i = 0; i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++) {
            AUTO_FREE char *name = question_name(result, scored, mark);
            AUTO_FREE char *why =
                printable(mark->score.outcome == OUTCOME_PASSED ? "" : reason(mark));
            bool awaiting = mark_awaits_marking(scored, mark);
            if (role_has_points(&mark->cell->role))
                printf("  %-*s  %12s  %s\n", width - 2, name, points_earned(scored, mark).text,
                       awaiting               ? "to be marked by hand"
                       : mark->stale          ? "marked by hand before the answer changed"
                       : !isnan(mark->manual) ? "marked by hand"
                       : why[0]               ? why
                                              : outcome_phrase(mark->score.outcome));
        }
        for (size_t n = 0; n < scored->notes.count; n++)
            printf("  %s\n", scored->notes.items[n].text);
    }
}

static void count(void *context, const struct result *result)
{
    struct summary *summary = context;
    summary->statuses[result_status(result)]++;
    identical_add(&summary->identical, result);
    summary->awaiting += result_has_score(result) ? result_totals(result).awaiting : 0;
}

static void print_row(void *context, const struct result *result)
{
    struct summary *summary = context;
    struct totals totals = result_totals(result);
    bool detailed = summary->questions && result_has_score(result);
    AUTO_FREE char *student = printable(result->student);
    AUTO_FREE char *said = detailed ? late_describe(result) : remark(result);
    bool more = said && said[0];
    count(summary, result);
    printf("%-*s  %12s  %-*s%s\n", summary->width, student,
           result_has_score(result) ? points_out_of(totals.score, totals.maximum).text : "-",
           more ? 15 : 0, grade_status_name(result_status(result)), more ? said : "");
    if (detailed)
        print_questions(result, summary->width);
}

static int widest_question(const struct assignment *assignment)
{
    size_t width = 0;
    for (size_t i = 0; i < assignment->count; i++) {
        const struct master *master = assignment->masters[i];
        size_t prefix = assignment->count > 1 ? strlen(master->name) + 1 : 0;
        for (size_t m = 0; m < master->count; m++)
            width = MAX(width, prefix + strlen(master->cells[m].role.id));
    }
    return (int)MIN(width, MAX_WIDTH);
}

int summary_print(struct summary *summary, const struct student_list *students, bool quiet,
                  struct error *err)
{
    if (quiet)
        return student_list_visit(students, count, summary, err);
    summary->width = MAX((int)strlen("STUDENT"),
                         summary->questions ? 2 + widest_question(students->assignment) : 0);
    for (size_t i = 0; i < students->students->count; i++)
        summary->width =
            MAX(summary->width, (int)MIN(strlen(students->students->items[i]), MAX_WIDTH));
    printf("%-*s  %12s  STATUS\n", summary->width, "STUDENT", "SCORE");
    return student_list_visit(students, print_row, summary, err);
}

static void list_faults(const struct result *solution, const struct result *blank, size_t index,
                        struct strings *faults)
{
    const struct notebook_result *scored = &solution->notebooks[index];
    size_t before = faults->count;
    for (size_t m = 0; m < scored->count; m++) {
        const struct cell_score *mark = &scored->marks[m];
        double free_points = blank->notebooks[index].marks[m].score.points;
        AUTO_FREE char *name = question_name(solution, scored, mark);
        if (!role_is_test(&mark->cell->role))
            continue;
        if (mark->score.outcome != OUTCOME_PASSED)
            strings_addf(faults, "The solution does not pass %s: %s", name,
                         reason(mark)[0] ? reason(mark) : outcome_phrase(mark->score.outcome));
        if (free_points > 0)
            strings_addf(faults, "The blank release earns %s from %s.",
                         points_text(free_points).text, name);
    }
    if (faults->count > before && scored->setup_error[0])
        strings_addf(faults, "Another cell of %s.ipynb raised %s", scored->master->name,
                     scored->setup_error);
}

static void print_validation(const struct result *solution, const struct result *blank)
{
    int width = MAX(widest_question(solution->assignment), (int)strlen("TEST"));
    printf("%-*s  %8s  %8s  %8s\n", width, "TEST", "POINTS", "SOLUTION", "BLANK");
    for (size_t i = 0; i < solution->assignment->count; i++) {
        const struct notebook_result *scored = &solution->notebooks[i];
        for (size_t m = 0; m < scored->count; m++) {
            const struct cell_score *mark = &scored->marks[m];
            AUTO_FREE char *name = question_name(solution, scored, mark);
            if (role_is_test(&mark->cell->role))
                printf("%-*s  %8s  %8s  %8s\n", width, name,
                       points_text(mark->cell->role.points).text,
                       points_text(mark->score.points).text,
                       points_text(blank->notebooks[i].marks[m].score.points).text);
        }
    }
    putchar('\n');
}

bool summary_validate(const struct result *solution, const struct result *blank, bool as_json)
{
    AUTO_STRINGS struct strings faults = {0};
    if (solution->problem[0])
        strings_addf(&faults, "The solution was not graded: %s.", solution->problem);
    for (size_t i = 0; i < solution->assignment->count; i++)
        list_faults(solution, blank, i, &faults);

    if (as_json) {
        json_t *problems = json_array();
        for (size_t i = 0; i < faults.count; i++)
            json_array_append_new(problems, tree_text(bytes_of(faults.items[i])));
        AUTO_JSON json_t *report =
            json_pack("{si sb so sf sf sf}", "version", 1, "valid", !faults.count, "problems",
                      problems, "points", result_totals(solution).tests_maximum, "solution",
                      result_totals(solution).tests, "blank", result_totals(blank).tests);
        json_dumpf(report, stdout, JSON_REAL_PRECISION(15));
        putchar('\n');
        return !faults.count;
    }
    AUTO_STRINGS struct strings lines = {0};
    list_unrefereed(solution, &lines);
    strings_extend(&lines, &faults);
    print_validation(solution, blank);
    summary_print_lines(stdout, "", &lines);
    if (!faults.count)
        puts("The solution earns every automatic point, and the blank release none.");
    return !faults.count;
}
