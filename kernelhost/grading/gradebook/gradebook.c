#include "kernelhost/grading/gradebook/gradebook.h"

#include <math.h>

#include "base/file.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/run_record.h"
#include "kernelhost/grading/gradebook/upgrade.h"

struct database *gradebook_open(const struct course *course, struct error *err)
{
    if (!file_exists(course->dir, GRADEBOOK_FILE) &&
        course_write(course, course->dir, GRADEBOOK_FILE, BYTES(""), err) < 0)
        return NULL;
    AUTO_FREE char *path = xasprintf("%s/" GRADEBOOK_FILE, course->path);
    struct database *gradebook = database_open(path, GRADEBOOK_SQL, err);
    if (gradebook && gradebook_upgrade(gradebook, course, err) < 0)
        database_close(&gradebook);
    return gradebook;
}

/* A penalty follows the score, so the rule that set it must outlast the flag that gave it. */
static void keep_late_rule(struct assignment *assignment)
{
    struct database *gradebook = assignment->gradebook;
    struct error reason;
    sqlite3_stmt *row = database_query(gradebook, "late_rule", "s", assignment->name);
    if (!assignment->settings.has_late_policy && database_next(gradebook, row)) {
        AUTO_JSON json_t *kept = tree_parse(bytes_of(column_text(row, 0)), &reason);
        if (!kept || settings_adopt_late_rule(&assignment->settings, kept, &reason) < 0)
            database_refuse(gradebook, &reason);
    }
    AUTO_JSON json_t *rule = settings_late_rule(&assignment->settings);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, rule);
    if (assignment->settings.has_late_policy)
        database_run(gradebook, "save_late_rule", "ss", assignment->name, text.data);
}

int gradebook_prepare(struct assignment *assignment, struct error *err)
{
    if (!assignment->gradebook &&
        !(assignment->gradebook = gradebook_open(assignment->course, err)))
        return -1;
    database_begin(assignment->gradebook, true);
    if (gradebook_save_assignment(assignment, ASSIGNMENT_GRADE, err) == 0)
        keep_late_rule(assignment);
    return database_end(assignment->gradebook, err);
}

static double column_moment(sqlite3_stmt *row, int column, double fallback)
{
    struct error ignored;
    double moment;
    return moment_parse(bytes_of(column_text(row, column)), &moment, &ignored) < 0 ? fallback
                                                                                   : moment;
}

double gradebook_due(struct database *gradebook, const char *assignment)
{
    struct error ignored;
    database_begin(gradebook, false);
    sqlite3_stmt *row = database_query(gradebook, "due_date", "s", assignment);
    double due = database_next(gradebook, row) ? column_moment(row, 0, NAN) : NAN;
    database_end(gradebook, &ignored);
    return due;
}

int gradebook_add_roster(const struct assignment *assignment, struct strings *students,
                         struct error *err)
{
    struct database *gradebook = assignment->gradebook;
    database_begin(gradebook, false);
    sqlite3_stmt *row = database_query(gradebook, "roster", "s", assignment->name);
    while (database_next(gradebook, row))
        if (!strings_contain(students, column_text(row, 0)))
            strings_add(students, column_text(row, 0));
    strings_sort(students);
    return database_end(gradebook, err);
}

static void load_notebook(struct database *gradebook, const char *submission,
                          struct notebook_result *scored)
{
    sqlite3_stmt *found =
        database_query(gradebook, "submitted_notebook", "ss", submission, scored->master->name);
    if (!database_next(gradebook, found))
        return;
    scored->penalty = sqlite3_column_double(found, 2);
    sqlite3_stmt *row =
        database_query(gradebook, "marks", "ss", column_text(found, 0), column_text(found, 1));
    while (database_next(gradebook, row)) {
        struct cell_score *mark = notebook_find_score(scored, column_text(row, 0));
        if (!mark)
            continue;
        mark->stored = column_number(row, 1);
        mark->manual = column_number(row, 2);
        mark->extra = column_number(row, 3);
        mark->comment = column_dup(row, 4);
        mark->stale = sqlite3_column_int(row, 5);
    }
}

struct result *gradebook_load(const struct assignment *assignment, const char *student,
                              struct error *err)
{
    struct database *gradebook = assignment->gradebook;
    AUTO_RESULT struct result *result = result_new(assignment, student);
    database_begin(gradebook, false);

    sqlite3_stmt *row = database_query(gradebook, "student", "s", student);
    if (database_next(gradebook, row)) {
        result->first_name = column_dup(row, 0);
        result->last_name = column_dup(row, 1);
        result->email = column_dup(row, 2);
        result->lms_id = column_dup(row, 3);
    }
    row = database_query(gradebook, "record", "ss", assignment->name, student);
    if (!database_next(gradebook, row) || !run_record_decode(result, bytes_of(column_text(row, 0))))
        result_refuse(result, "it has not been graded yet");

    row = database_query(gradebook, "slip_days_spent_before", "ss", assignment->name, student);
    if (database_next(gradebook, row))
        result->slip_days_left = MAX(0, assignment->settings.slip_budget - column_number(row, 0));

    row = database_query(gradebook, "submission", "ss", assignment->name, student);
    if (database_next(gradebook, row)) {
        result->extension = column_moment(row, 1, 0);
        for (size_t i = 0; i < assignment->count; i++)
            load_notebook(gradebook, column_text(row, 0), &result->notebooks[i]);
    }
    return database_end(gradebook, err) < 0 ? NULL : TAKE(result);
}

static void save_notebook(struct database *gradebook, const char *submission,
                          const struct notebook_result *scored, bool scores, bool resubmitted)
{
    AUTO_STRINGS struct strings warnings = {0};
    notebook_list_warnings(scored, &warnings);
    bool flag = scores && (warnings.count || scored->state == NOTEBOOK_NOT_GRADED);
    sqlite3_stmt *row = database_query(gradebook, "save_submitted_notebook", "ssdi", submission,
                                       scored->master->name, scored->penalty, flag);
    if (!database_next(gradebook, row) || !scores)
        return;
    const char *id = column_text(row, 0), *notebook = column_text(row, 1);
    for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
         mark++) {
        const char *cell = mark->cell->role.id;
        double score = mark_automatic(scored, mark);
        bool blank = mark->score.outcome == OUTCOME_NO_RESPONSE;
        database_run(gradebook, "save_answer", "ssssii", id, notebook, cell, mark->answer.text,
                     resubmitted, blank);
        database_run(gradebook, "save_grade", "sssdi", id, notebook, cell, score,
                     isnan(score) || mark_in_doubt(scored, mark));
        database_run(gradebook, "save_comment", "ssss", id, notebook, cell,
                     blank ? "No response." : NULL);
    }
    database_run(gradebook, "flag_stale_marks", "s", id);
}

int gradebook_save(const struct result *result, bool scores, struct error *err)
{
    const struct assignment *assignment = result->assignment;
    struct database *gradebook = assignment->gradebook;
    AUTO_BUFFER struct buffer record = {0};
    run_record_encode(&record, result);

    database_begin(gradebook, true);
    database_run(gradebook, "save_record", "sss", assignment->name, result->student, record.data);
    database_run(gradebook, "save_slip_days", "ssdd", assignment->name, result->student,
                 late_slip_days_wanted(result), late_slip_days(result));

    /* nbgrader exports 0 for any student it knows, so one who was not graded is not introduced. */
    if (!result->problem[0])
        database_run(gradebook, "add_student", "s", result->student);
    if (database_run(gradebook, "student", "s", result->student)) {
        struct timestamp handed_in = moment_text(result->timestamp, true);
        sqlite3_stmt *row =
            database_query(gradebook, "submission", "ss", assignment->name, result->student);
        bool resubmitted =
            database_next(gradebook, row) && !same(column_text(row, 2), handed_in.text);
        row = database_query(gradebook, "save_submission", "ssss", assignment->name,
                             result->student, handed_in.text,
                             moment_text(result->extension ? result->extension : NAN, true).text);
        if (database_next(gradebook, row))
            for (size_t i = 0; i < assignment->count; i++)
                save_notebook(gradebook, column_text(row, 0), &result->notebooks[i], scores,
                              resubmitted);
    }
    return database_end(gradebook, err);
}
