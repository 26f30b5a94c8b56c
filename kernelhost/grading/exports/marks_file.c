#include "kernelhost/grading/exports/marks_file.h"

#include <math.h>
#include <strings.h>

#include "base/log.h"
#include "kernelhost/grading/course/words.h"
#include "kernelhost/grading/exports/csv.h"
#include "kernelhost/grading/gradebook/database.h"

#define STUDENT "student_id|student|id|username|login"
#define QUESTION "question|grade_id|cell"
#define SCORE "score|points|mark|grade"
#define COMMENT "comment|comments|feedback"
#define FOR_PEOPLE "name|first_name|last_name|full_name|email|total|section"

struct reading {
    struct csv_file table;
    struct question *questions;
    size_t question_count;
    const struct strings *submitters;
    struct marks_file *file;
};

static void reading_free(struct reading *reading)
{
    csv_file_free(&reading->table);
    free(reading->questions);
}

/* By its exact name, or else by the one name or title that reads the same. `suffix` follows it. */
static const struct question *find_question(const struct reading *reading, const char *text,
                                            const char *suffix)
{
    const struct question *found = NULL;
    size_t alike = 0;
    for (size_t i = 0; i < reading->question_count; i++) {
        const struct question *question = &reading->questions[i];
        AUTO_FREE char *full = question_full_name(question);
        AUTO_FREE char *name = xasprintf("%s%s", full, suffix);
        AUTO_FREE char *id = xasprintf("%s%s", question->cell->role.id, suffix);
        AUTO_FREE char *title = xasprintf("%s%s", question->cell->title, suffix);
        if (same(name, text))
            return question;
        if (same_words(name, text) || same_words(id, text) || same_words(title, text)) {
            found = question;
            alike++;
        }
    }
    return alike == 1 ? found : NULL;
}

static int no_such_question(const struct reading *reading, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    for (size_t i = 0; i < reading->question_count; i++)
        strings_adopt(&names, question_full_name(&reading->questions[i]));
    AUTO_FREE char *known = strings_join(&names, ", ");
    return error_usage(err, "the questions are %s", known);
}

/* Our own exports put a quote before an id that a spreadsheet would take for a formula. */
static const char *find_student(const struct strings *submitters, const char *text)
{
    const char *found = NULL;
    for (size_t i = 0; i < submitters->count; i++) {
        const char *student = submitters->items[i];
        if (same(student, text))
            return student;
        if (strcasecmp(student, text + (text[0] == '\'')) == 0)
            found = student;
    }
    return found;
}

static struct listed_mark *mark_for(struct marks_file *file, const struct question *question,
                                    const char *student)
{
    for (size_t i = file->count; i-- > 0;)
        if (file->marks[i].question.cell == question->cell && same(file->marks[i].student, student))
            return &file->marks[i];
    struct listed_mark *mark = APPEND(file->marks, file->count);
    *mark = (struct listed_mark){*question, xstrdup(student), NAN};
    return mark;
}

static int add(struct reading *reading, const struct question *question, const char *who,
               const char *score, const char *comment, struct error *err)
{
    if (!score[0] && !comment[0])
        return 0;
    const char *student = find_student(reading->submitters, who);
    if (!student)
        return error_usage(err, "there is no submission from \"%s\"", who);
    const struct role *role = &question->cell->role;
    double points = csv_number(score);
    if (score[0] && !(points >= 0 && points <= role->points))
        return error_usage(err, "\"%s\" is not a score from 0 to %s, for %s", score,
                           points_text(role->points).text, role->id);

    struct listed_mark *mark = mark_for(reading->file, question, student);
    if ((score[0] && !isnan(mark->score) && mark->score != points) ||
        (comment[0] && mark->comment && !same(mark->comment, comment)))
        return error_usage(err, "%s has two different marks for %s", student, role->id);
    if (score[0])
        mark->score = points;
    if (comment[0] && !mark->comment)
        mark->comment = xstrdup(comment);
    return 0;
}

static int read_list(struct reading *reading, size_t students, size_t questions, struct error *err)
{
    const struct csv_file *table = &reading->table;
    size_t scores = csv_column(table, SCORE), comments = csv_column(table, COMMENT);
    if (scores == CSV_NO_COLUMN && comments == CSV_NO_COLUMN)
        return error_usage(err, "it has no column headed score");
    for (size_t r = table->header + 1; r < table->csv.count; r++) {
        const struct csv_row *row = &table->csv.rows[r];
        const char *name = csv_value(row, questions);
        const char *score = csv_value(row, scores), *comment = csv_value(row, comments);
        const struct question *question = find_question(reading, name, "");
        if (!question && (score[0] || comment[0])) {
            no_such_question(reading, err);
            return error_wrap(err, "row %zu: \"%s\" is unknown", r + 1, name);
        }
        if (add(reading, question, csv_value(row, students), score, comment, err) < 0)
            return error_wrap(err, "row %zu", r + 1);
    }
    return 0;
}

static int read_grid(struct reading *reading, size_t students, struct error *err)
{
    const struct csv_file *table = &reading->table;
    bool any = false;
    for (size_t c = 0; c < csv_headings(table)->count; c++) {
        const char *heading = csv_value(csv_headings(table), c);
        const struct question *scored = find_question(reading, heading, "");
        const struct question *question =
            scored ? scored : find_question(reading, heading, " comment");
        if (!question && heading[0] && c != students && !csv_is_headed(heading, FOR_PEOPLE))
            log_warning(table->path, "the column \"%s\" names no question, and is left out",
                        heading);
        any |= question != NULL;
        for (size_t r = table->header + 1; question && r < table->csv.count; r++) {
            const struct csv_row *row = &table->csv.rows[r];
            const char *value = csv_value(row, c);
            if (add(reading, question, csv_value(row, students), scored ? value : "",
                    scored ? "" : value, err) < 0)
                return error_wrap(err, "row %zu", r + 1);
        }
    }
    if (any)
        return 0;
    no_such_question(reading, err);
    return error_wrap(err, "no column is headed by a question");
}

int marks_file_load(const char *path, const struct assignment *assignment,
                    const struct strings *submitters, struct marks_file *file, struct error *err)
{
    AUTO(reading_free) struct reading reading = {.submitters = submitters, .file = file};
    questions_list(assignment, &reading.questions, &reading.question_count);
    if (csv_file_load(path, &reading.table, err) < 0)
        return -1;
    size_t students = csv_column(&reading.table, STUDENT);
    size_t questions = csv_column(&reading.table, QUESTION);
    int status = students == CSV_NO_COLUMN    ? error_usage(err, "it has no column headed student")
                 : questions == CSV_NO_COLUMN ? read_grid(&reading, students, err)
                                              : read_list(&reading, students, questions, err);
    return status < 0 ? error_wrap(err, "no marks were taken from %s", path) : 0;
}

void marks_file_free(struct marks_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->marks[i].student);
        free(file->marks[i].comment);
    }
    free(file->marks);
}

int marks_file_store(const struct marks_file *file, const struct assignment *assignment,
                     struct error *err)
{
    int changed = 0;
    database_begin(assignment->gradebook, true);
    for (const struct listed_mark *listed = file->marks; listed < file->marks + file->count;
         listed++) {
        AUTO_HAND_MARK struct hand_mark mark = hand_mark_read(&listed->question, listed->student);
        double base = mark.base;
        if (!isnan(listed->score))
            hand_mark_set_score(&listed->question, &mark, listed->score);
        bool rescored = !isnan(listed->score) && mark.base != base;
        bool reworded = listed->comment && !same(listed->comment, mark.note);
        if (reworded)
            replace_text(&mark.note, listed->comment);

        /* The same file again is no word on an answer that has changed since. */
        if (rescored || reworded)
            hand_mark_write(&listed->question, listed->student, &mark, rescored);
        changed += rescored || reworded;
    }
    return database_end(assignment->gradebook, err) < 0 ? -1 : changed;
}
