#include "kernelhost/grading/exports/exports.h"

#include <math.h>

#include "kernelhost/grading/course/late_work.h"

static char *list_unmarked(const struct result *result)
{
    AUTO_STRINGS struct strings names = {0};
    for (size_t i = 0; result_has_score(result) && i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        for (size_t m = 0; m < scored->count; m++)
            if (mark_awaits_marking(scored, &scored->marks[m]))
                strings_adopt(&names, question_name(result, scored, &scored->marks[m]));
    }
    return strings_join(&names, " ");
}

static void add_csv_row(void *out, const struct result *result)
{
    struct timestamp due = moment_text(result->assignment->due, false);
    struct timestamp handed_in = moment_text(result->timestamp, false);
    const char *texts[] = {
        result->assignment->name, due.text,           handed_in.text, result->student,
        result->last_name,        result->first_name, result->email};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        csv_add_text(out, texts[i] ? texts[i] : "");
        buffer_add_char(out, ',');
    }
    struct totals totals = result_totals(result);
    if (result_has_score(result))
        buffer_printf(out, "%s,%s,%s", python_float(totals.raw).text,
                      python_float(totals.penalty).text, python_float(totals.score).text);
    else
        buffer_add_text(out, ",,");
    buffer_printf(out, ",%s,%s,", python_float(totals.maximum).text,
                  grade_status_name(result_status(result)));
    AUTO_FREE char *unmarked = list_unmarked(result);
    csv_add_text(out, unmarked);
    buffer_add_char(out, '\n');
}

int export_csv(struct buffer *out, const struct student_list *students, struct error *err)
{
    buffer_add_text(out, "assignment,duedate,timestamp,student_id,last_name,first_name,email,"
                         "raw_score,late_submission_penalty,score,max_score,status,unmarked\n");
    return student_list_visit(students, add_csv_row, out, err);
}

static json_t *number_if(bool known, double value)
{
    return known ? json_real(value) : json_null();
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? tree_text(bytes_of(text)) : json_null();
}

static json_t *mark_as_json(const struct notebook_result *scored, const struct cell_score *mark)
{
    return json_pack("{so ss ss so sf so so}", "notebook", text_or_null(scored->master->name), "id",
                     mark->cell->role.id, "outcome", outcome_name(mark->score.outcome), "score",
                     number_if(!mark_awaits_marking(scored, mark), mark_points(scored, mark)),
                     "max_score", mark->cell->role.points, "cause", text_or_null(mark->score.cause),
                     "error", text_or_null(mark->detail));
}

static json_t *result_as_json(const struct result *result)
{
    json_t *questions = json_array(), *notes = json_array();
    for (size_t i = 0; result->submitted && i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++)
            if (role_has_points(&mark->cell->role))
                json_array_append_new(questions, mark_as_json(scored, mark));
        for (size_t n = 0; n < scored->notes.count; n++)
            json_array_append_new(notes, text_or_null(scored->notes.items[n].text));
    }
    struct totals totals = result_totals(result);
    bool scored = result_has_score(result);
    return json_pack(
        "{so ss so so so so sf so sf so so}", "student", text_or_null(result->student), "status",
        grade_status_name(result_status(result)), "reason",
        text_or_null(result_status(result) == GRADE_STATUS_NOT_GRADED ? result->problem : ""),
        "score", number_if(scored, totals.score), "raw_score", number_if(scored, totals.raw),
        "late_penalty", number_if(scored, totals.penalty), "max_score", totals.maximum,
        "nbgrader_score", number_if(scored, totals.nbgrader), "seconds_late", late_seconds(result),
        "questions", questions, "notes", notes);
}

static void add_json_row(void *context, const struct result *result)
{
    struct buffer *out = context;
    AUTO_JSON json_t *row = result_as_json(result);
    buffer_add_text(out, out->data[out->size - 1] == '[' ? "\n" : ",\n");
    tree_dump(out, row);
}

int export_json(struct buffer *out, const struct student_list *students, struct error *err)
{
    AUTO_JSON json_t *name = text_or_null(students->assignment->name);
    buffer_add_text(out, "{\"version\":1,\"assignment\":");
    tree_dump(out, name);
    buffer_add_text(out, ",\"students\":[");
    if (student_list_visit(students, add_json_row, out, err) < 0)
        return -1;
    buffer_add_text(out, "\n]}\n");
    return 0;
}

/* Students can resubmit there, so a hidden test's result waits for the grades to be published. */
static json_t *gradescope_test(const struct result *result, const struct notebook_result *scored,
                               const struct cell_score *mark)
{
    AUTO_FREE char *name = question_name(result, scored, mark);
    double points = mark_points(scored, mark), maximum = mark->cell->role.points;
    bool passed = isnan(mark->manual) ? mark->score.outcome == OUTCOME_PASSED : points >= maximum;
    return json_pack("{so sf sf ss so ss}", "name", text_or_null(name), "score", points,
                     "max_score", maximum, "status", passed ? "passed" : "failed", "output",
                     tree_text(bytes_of(mark->score.cause)), "visibility",
                     mark->cell->withheld.size ? "after_published" : "visible");
}

void export_gradescope(struct buffer *out, const struct result *result)
{
    json_t *tests = json_array();
    AUTO_BUFFER struct buffer notes = {0};
    for (size_t i = 0; i < result->assignment->count; i++) {
        const struct notebook_result *scored = &result->notebooks[i];
        for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
             mark++)
            if (role_is_test(&mark->cell->role) || !isnan(mark->manual))
                json_array_append_new(tests, gradescope_test(result, scored, mark));
        for (size_t n = 0; n < scored->notes.count; n++)
            buffer_printf(&notes, "%s\n", scored->notes.items[n].text);
    }
    AUTO_JSON json_t *results =
        json_pack("{sf so ss so}", "score", result_totals(result).score, "output",
                  tree_text(buffer_view(&notes)), "stdout_visibility", "hidden", "tests", tests);
    tree_dump(out, results);
    buffer_add_char(out, '\n');
}
