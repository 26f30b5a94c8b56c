#include "kernelhost/grading/gradebook/marks.h"

#include <math.h>

#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/gradebook.h"

void questions_list(const struct assignment *assignment, struct question **questions, size_t *count)
{
    for (size_t i = 0; i < assignment->count; i++) {
        const struct master *master = assignment->masters[i];
        for (size_t c = 0; c < master->count; c++)
            if (role_has_points(&master->cells[c].role))
                *APPEND(*questions, *count) = (struct question){assignment, i, &master->cells[c]};
    }
}

static const char *notebook_name(const struct question *question)
{
    return question->assignment->masters[question->notebook]->name;
}

char *question_full_name(const struct question *question)
{
    const char *id = question->cell->role.id;
    return question->assignment->count > 1 ? xasprintf("%s/%s", notebook_name(question), id)
                                           : xstrdup(id);
}

struct cell_score *question_score(const struct question *question, const struct result *result)
{
    return notebook_find_score(&result->notebooks[question->notebook], question->cell->role.id);
}

/* The id of its row in base_cell, or in grade for a student; "" if there is none. */
static char *row_id(const struct question *question, const char *student)
{
    struct database *gradebook = question->assignment->gradebook;
    sqlite3_stmt *row = database_query(gradebook, "question", "ssss", question->assignment->name,
                                       notebook_name(question), question->cell->role.id, student);
    return xstrdup(database_next(gradebook, row) ? column_text(row, student ? 1 : 0) : "");
}

json_t *rubric_read(const struct question *question)
{
    struct database *gradebook = question->assignment->gradebook;
    AUTO_FREE char *cell = row_id(question, NULL);
    json_t *rubric = json_array();
    sqlite3_stmt *row = database_query(gradebook, "rubric", "s", cell);
    while (database_next(gradebook, row))
        json_array_append_new(rubric, json_pack("{si so sf}", "id", sqlite3_column_int(row, 0),
                                                "text", tree_text(bytes_of(column_text(row, 1))),
                                                "deduction", sqlite3_column_double(row, 2)));
    return rubric;
}

static bool contains(const json_t *array, const json_t *wanted)
{
    size_t i;
    const json_t *value;
    json_array_foreach (array, i, value)
        if (json_equal(value, wanted))
            return true;
    return false;
}

/* Returns what the items take off, and appends the line of each unless `lines` is NULL. */
static double deductions(const struct question *question, const json_t *items,
                         struct strings *lines)
{
    AUTO_JSON json_t *rubric = json_array_size(items) ? rubric_read(question) : NULL;
    double sum = 0;
    size_t i;
    const json_t *item;
    json_array_foreach (rubric, i, item) {
        if (!contains(items, json_object_get(item, "id")))
            continue;
        double deduction = json_number_value(json_object_get(item, "deduction"));
        sum += deduction;
        if (lines)
            strings_addf(lines, deduction ? "%s (-%s)" : "%s%.0s", tree_string(item, "text", ""),
                         points_text(deduction).text);
    }
    return sum;
}

static double score_from(const struct question *question, double base, double deducted)
{
    double score = fmin(fmax(base - deducted, 0), question->cell->role.points);
    return isnan(base) ? NAN : round(score * 1e9) / 1e9;
}

void hand_mark_set_score(const struct question *question, struct hand_mark *mark, double score)
{
    double deducted = deductions(question, mark->items, NULL);
    if (score_from(question, mark->base, deducted) != score)
        mark->base = score + deducted;
}

void hand_mark_free(struct hand_mark *mark)
{
    json_decrefp(&mark->items);
    free_pointer(&mark->note);
}

static char *without_lines(const char *comment, const struct strings *lines)
{
    AUTO_STRINGS struct strings kept = {0};
    for (struct bytes rest = bytes_of(comment), line; bytes_split(&rest, '\n', &line);) {
        AUTO_FREE char *text = bytes_dup(line);
        if (!strings_contain(lines, text))
            strings_adopt(&kept, TAKE(text));
    }
    return strings_join(&kept, "\n");
}

struct hand_mark hand_mark_read(const struct question *question, const char *student)
{
    struct database *gradebook = question->assignment->gradebook;
    AUTO_FREE char *grade = row_id(question, student);
    struct hand_mark mark = {NAN, NAN, json_array()};
    sqlite3_stmt *row = database_query(gradebook, "applied_items", "s", grade);
    while (database_next(gradebook, row))
        json_array_append_new(mark.items, json_integer(sqlite3_column_int(row, 0)));

    AUTO_STRINGS struct strings lines = {0};
    deductions(question, mark.items, &lines);
    row = database_query(gradebook, "hand_mark", "s", grade);
    bool found = database_next(gradebook, row);
    mark.note = without_lines(found ? column_text(row, 3) : "", &lines);
    if (found) {
        mark.base = column_number(row, 0);
        mark.extra = column_number(row, 2);
        hand_mark_set_score(question, &mark, column_number(row, 1));
    }
    return mark;
}

/* A student who could not be graded has no rows until someone marks them. */
static void introduce(const struct assignment *assignment, const char *student)
{
    struct error remembered;
    AUTO_RESULT struct result *result = gradebook_load(assignment, student, &remembered);
    database_run(assignment->gradebook, "add_student", "s", student);
    if (result)
        gradebook_save(result, true, &remembered);
}

/* A penalty cannot be more than the score, so it moves with a mark. */
static void update_penalty(const struct assignment *assignment, const char *student)
{
    struct error remembered;
    AUTO_RESULT struct result *result = gradebook_load(assignment, student, &remembered);
    if (!result)
        return;
    late_settle(result);
    for (size_t i = 0; i < assignment->count; i++)
        database_run(assignment->gradebook, "set_penalty", "sssd", assignment->name, student,
                     assignment->masters[i]->name, result->notebooks[i].penalty);
}

void hand_mark_write(const struct question *question, const char *student,
                     const struct hand_mark *mark, bool has_seen)
{
    const struct assignment *assignment = question->assignment;
    struct database *gradebook = assignment->gradebook;
    AUTO_FREE char *existing = row_id(question, student);
    if (!existing[0])
        introduce(assignment, student);
    AUTO_FREE char *grade = row_id(question, student);

    AUTO_STRINGS struct strings lines = {0};
    double score = score_from(question, mark->base, deductions(question, mark->items, &lines));
    if (mark->note[0])
        strings_add(&lines, mark->note);
    AUTO_FREE char *comment = strings_join(&lines, "\n");
    database_run(gradebook, "save_hand_score", "sddi", grade, score, mark->extra, has_seen);
    bool in_formgrader = database_run(gradebook, "save_hand_comment", "ss", grade, comment);
    database_run(gradebook, "save_hand_mark", "sds", grade, mark->base,
                 in_formgrader ? NULL : comment);

    database_run(gradebook, "clear_items", "s", grade);
    size_t i;
    const json_t *item;
    json_array_foreach (mark->items, i, item)
        database_run(gradebook, "apply_item", "si", grade, (int)json_integer_value(item));
    if (assignment->settings.has_late_policy)
        update_penalty(assignment, student);
}

void rubric_write(const struct question *question, int id, const char *text, double deduction)
{
    struct database *gradebook = question->assignment->gradebook;
    AUTO_FREE char *cell = row_id(question, NULL);
    AUTO_STRINGS struct strings students = {0};
    sqlite3_stmt *row = database_query(gradebook, "students_with_item", "si", cell, id);
    while (database_next(gradebook, row))
        strings_add(&students, column_text(row, 0));

    /* Read by the old rubric, and written by the new. */
    AUTO_FREE struct hand_mark *marks = xcalloc(students.count + 1, sizeof(*marks));
    for (size_t i = 0; i < students.count; i++)
        marks[i] = hand_mark_read(question, students.items[i]);
    if (text)
        database_run(gradebook, "save_item", "sisd", cell, id, text, deduction);
    else
        database_run(gradebook, "drop_item", "si", cell, id);
    for (size_t i = 0; i < students.count; i++) {
        hand_mark_write(question, students.items[i], &marks[i], false);
        hand_mark_free(&marks[i]);
    }
}

/* Returns the digest of the answers. */
static struct digest list_warnings(const struct result *result, struct strings *warnings)
{
    struct hasher hash = {0};
    for (size_t i = 0; i < result->assignment->count; i++) {
        notebook_list_warnings(&result->notebooks[i], warnings);
        for (size_t m = 0; m < result->notebooks[i].count; m++)
            hasher_add_field(&hash, bytes_of(result->notebooks[i].marks[m].answer.text));
    }
    return hasher_finish(&hash);
}

bool review_is_settled(const struct result *result)
{
    struct database *gradebook = result->assignment->gradebook;
    sqlite3_stmt *row =
        database_query(gradebook, "review", "ss", result->assignment->name, result->student);
    if (!database_next(gradebook, row))
        return false;
    AUTO_STRINGS struct strings warnings = {0};
    bool settled = same(list_warnings(result, &warnings).text, column_text(row, 0));
    for (size_t i = 0; i < warnings.count; i++)
        settled = settled && strstr(column_text(row, 1), warnings.items[i]);
    return settled;
}

void review_settle(const struct result *result, bool settled)
{
    struct database *gradebook = result->assignment->gradebook;
    const char *assignment = result->assignment->name;
    AUTO_STRINGS struct strings warnings = {0};
    struct digest answers = list_warnings(result, &warnings);
    AUTO_FREE char *lines = strings_join(&warnings, "\n");
    database_run(gradebook, "save_review", "ssss", assignment, result->student, answers.text,
                 settled ? lines : "");
    database_run(gradebook, "set_flag", "ssi", assignment, result->student, !settled);
}
