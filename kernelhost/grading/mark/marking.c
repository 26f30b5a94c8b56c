#include "kernelhost/grading/mark/marking.h"

#include <math.h>
#include <sys/file.h>

#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/gradebook.h"
#include "kernelhost/grading/gradebook/student_list.h"
#include "kernelhost/grading/gradebook/term.h"

#define MAX_NOTE (64 * KIB)
#define MAX_ITEM_TEXT 500
#define MAX_ITEMS 100

int marking_open(struct marking *marking, struct assignment *assignment, struct error *err)
{
    marking->assignment = assignment;
    questions_list(assignment, &marking->questions, &marking->count);
    if (assignment->gradebook && gradebook_prepare(assignment, err) < 0)
        return -1;
    AUTO_JSON json_t *scores = assignment->gradebook
                                   ? term_scores(assignment->gradebook, assignment->name, err)
                                   : json_object();
    if (scores && !json_object_size(scores))
        return error_usage(err, "nothing of %s has been graded; run `kernelhost grade` first",
                           assignment->name);
    if (!scores || gradebook_add_roster(assignment, &marking->everyone, err) < 0)
        return -1;
    flock(assignment->lock, LOCK_UN);
    return 0;
}

void marking_free(struct marking *marking)
{
    free(marking->questions);
    strings_free(&marking->everyone);
}

static json_t *number(double value)
{
    return isnan(value) ? json_null() : json_real(value);
}

static json_t *text(const char *value)
{
    return tree_text(bytes_of(value ? value : ""));
}

static json_t *texts(const struct strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, text(list->items[i]));
    return array;
}

/* A test in a submission that could not be run waits for a repair, and not for a mark. */
static bool awaits_a_person(const struct question *question, const struct result *result)
{
    const struct notebook_result *notebook = &result->notebooks[question->notebook];
    const struct cell_score *score = question_score(question, result);
    return result_has_score(result) &&
           (mark_awaits_marking(notebook, score) ||
            (!result->reviewed && (score->stale || mark_in_doubt(notebook, score))));
}

/* It covers the answer too, so that nobody marks one that has been replaced. */
static json_t *describe_mark(const struct question *question, const struct result *result)
{
    AUTO_HAND_MARK struct hand_mark mark = hand_mark_read(question, result->student);
    return json_pack("{so so sO so ss}", "base", number(mark.base), "extra", number(mark.extra),
                     "items", mark.items, "note", text(mark.note), "answer",
                     question_score(question, result)->answer.text);
}

static json_t *describe_warnings(const struct result *result)
{
    AUTO_STRINGS struct strings warnings = {0};
    for (size_t i = 0; i < result->assignment->count; i++)
        notebook_list_warnings(&result->notebooks[i], &warnings);
    return texts(&warnings);
}

static json_t *describe_student(const struct question *question, const struct result *result)
{
    const struct cell_score *score = question_score(question, result);
    AUTO_FREE char *lateness = late_describe(result);
    bool named = result->first_name && result->last_name;
    AUTO_FREE char *name = named ? xasprintf("%s %s", result->first_name, result->last_name) : NULL;
    AUTO_FREE char *verdict = xasprintf("%s%s%s", outcome_phrase(score->score.outcome),
                                        score->score.cause[0] ? ": " : "", score->score.cause);
    return json_pack("{so so ss so so sb so so so sb sb so}", "id", text(result->student), "name",
                     text(name), "status", grade_status_name(result_status(result)), "problem",
                     text(result->problem), "warnings", describe_warnings(result), "settled",
                     result->reviewed, "lateness", text(lateness), "automatic",
                     number(mark_automatic(&result->notebooks[question->notebook], score)),
                     "verdict", text(verdict), "stale", score->stale, "waiting",
                     awaits_a_person(question, result), "mark", describe_mark(question, result));
}

struct overview {
    const struct marking *marking;
    const struct question *question;
    json_t *students;
    size_t *waiting; /* for each question */
};

static void add_student(void *context, const struct result *result)
{
    struct overview *overview = context;
    if (!result->submitted)
        return;
    json_array_append_new(overview->students, describe_student(overview->question, result));
    for (size_t i = 0; i < overview->marking->count; i++)
        overview->waiting[i] += awaits_a_person(&overview->marking->questions[i], result);
}

static json_t *describe_question(const struct question *question, size_t waiting)
{
    AUTO_FREE char *name = question_full_name(question);
    return json_pack("{so so sf sb si}", "name", text(name), "title", text(question->cell->title),
                     "points", question->cell->role.points, "isTest",
                     role_is_test(&question->cell->role), "waiting", (int)waiting);
}

json_t *marking_overview(struct marking *marking, const struct question *question,
                         struct error *err)
{
    struct database *gradebook = marking->assignment->gradebook;
    AUTO_FREE size_t *waiting = xcalloc(marking->count, sizeof(*waiting));
    struct overview overview = {marking, question, json_array(), waiting};
    struct student_list class = {marking->assignment, &marking->everyone};
    database_begin(gradebook, false);
    gradebook_add_roster(marking->assignment, &marking->everyone, err);
    student_list_visit(&class, add_student, &overview, err);

    json_t *questions = json_array();
    for (size_t i = 0; i < marking->count; i++)
        json_array_append_new(questions, describe_question(&marking->questions[i], waiting[i]));
    AUTO_JSON json_t *whole =
        json_pack("{so so so so}", "assignment", text(marking->assignment->name), "questions",
                  questions, "rubric", rubric_read(question), "students", overview.students);
    return database_end(gradebook, err) < 0 ? NULL : TAKE(whole);
}

/* JavaScript writes 2.0 as 2, which jansson tells apart. */
static bool equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b))
        return fabs(json_number_value(a) - json_number_value(b)) < 1e-9;
    if (!json_is_object(a))
        return json_equal(a, b);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)a, key, value)
        if (!equal(value, json_object_get(b, key)))
            return false;
    return true;
}

/* Takes `present`. */
static int check_seen(json_t *present, const json_t *change, struct error *err)
{
    bool unchanged = present && equal(present, json_object_get(change, "seen"));
    json_decref(present);
    if (unchanged)
        return 0;
    error_set(err, "someone else has just changed it");
    err->number = EEXIST;
    return -1;
}

static struct result *load_student(const struct marking *marking, const json_t *change,
                                   struct error *err)
{
    const char *student = tree_string(change, "student", "");
    if (strings_contain(&marking->everyone, student))
        return student_load(marking->assignment, student, err);
    error_usage(err, "there is no such student");
    return NULL;
}

/* NAN for null, and -1 for anything else that is no number of points. */
static double points_in(const json_t *change, const char *key)
{
    const json_t *value = json_object_get(change, key);
    return json_is_null(value) ? NAN : json_is_number(value) ? json_number_value(value) : -1;
}

int marking_set_mark(struct marking *marking, const struct question *question, json_t *change,
                     struct error *err)
{
    struct hand_mark mark = {points_in(change, "base"), points_in(change, "extra"),
                             json_object_get(change, "items"),
                             (char *)tree_string(change, "note", NULL)};
    if (mark.base < 0 || mark.extra < 0 || !json_is_array(mark.items) ||
        json_array_size(mark.items) > MAX_ITEMS || !mark.note || strlen(mark.note) > MAX_NOTE)
        return error_usage(err, "a mark needs points that are not negative, and a shorter comment");
    AUTO_RESULT struct result *result = load_student(marking, change, err);
    if (!result || check_seen(describe_mark(question, result), change, err) < 0)
        return -1;
    hand_mark_write(question, result->student, &mark, true);
    return 0;
}

int marking_set_item(UNUSED struct marking *marking, const struct question *question,
                     json_t *change, struct error *err)
{
    const json_t *id = json_object_get(json_object_get(change, "seen"), "id");
    const char *wording = tree_string(change, "text", NULL);
    double deduction = points_in(change, "deduction"), points = question->cell->role.points;
    if ((wording || !id) && (!wording || !wording[0] || strlen(wording) > MAX_ITEM_TEXT ||
                             strchr(wording, '\n') || !(deduction >= 0 && deduction <= points)))
        return error_usage(err, "an item needs a line of text, and from 0 to %s points to take off",
                           points_text(points).text);

    AUTO_JSON json_t *rubric = rubric_read(question);
    size_t at = 0;
    while (at < json_array_size(rubric) &&
           !json_equal(json_object_get(json_array_get(rubric, at), "id"), id))
        at++;
    if (!id && at >= MAX_ITEMS)
        return error_usage(err, "a rubric has at most %d items", MAX_ITEMS);
    if (id && check_seen(json_incref(json_array_get(rubric, at)), change, err) < 0)
        return -1;
    rubric_write(question, (int)json_integer_value(id), wording, deduction);
    return 0;
}

int marking_set_review(struct marking *marking, UNUSED const struct question *question,
                       json_t *change, struct error *err)
{
    AUTO_RESULT struct result *result = load_student(marking, change, err);
    if (!result || check_seen(describe_warnings(result), change, err) < 0)
        return -1;
    review_settle(result, json_is_true(json_object_get(change, "settled")));
    return 0;
}
