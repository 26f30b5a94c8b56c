#include "kernelhost/grading/exports/exports.h"
#include "kernelhost/grading/gradebook/database.h"
#include "kernelhost/grading/gradebook/roster.h"
#include "kernelhost/grading/gradebook/term.h"

static void add_field(struct buffer *out, const char *text)
{
    csv_add_text(out, text ? text : "");
    buffer_add_char(out, ',');
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* What was not handed in counts as 0. What was not graded leaves the total unknown. */
static void add_row(struct buffer *out, const struct person *person, json_t *scores)
{
    AUTO_STRINGS struct strings remarks = {0};
    double total = 0, maximum = 0, slip_days = 0;
    bool known = true;
    add_field(out, person->id);
    add_field(out, person->last_name);
    add_field(out, person->first_name);
    add_field(out, person->email);

    const char *name;
    json_t *assignment;
    json_object_foreach (scores, name, assignment) {
        const json_t *entry = json_object_get(json_object_get(assignment, "students"), person->id);
        const json_t *score = json_object_get(entry, "score");
        add_field(out, json_is_number(score) ? points_text(json_number_value(score)).text : "");
        total += json_number_value(score);
        maximum += number_at(assignment, "maximum");
        slip_days += number_at(entry, "slip_days");
        known &= !json_is_null(score);
        if (!json_is_number(score) || number_at(entry, "unmarked"))
            strings_addf(&remarks, "%s %s", name,
                         !score                ? "not submitted"
                         : json_is_null(score) ? "not graded"
                                               : "not fully marked");
    }
    add_field(out, known ? points_text(total).text : "");
    add_field(out, points_text(maximum).text);
    add_field(out, points_text(slip_days).text);
    AUTO_FREE char *said = strings_join(&remarks, "; ");
    csv_add_text(out, said);
    buffer_add_char(out, '\n');
}

int export_totals(struct buffer *out, const struct student_list *students, struct error *err)
{
    struct database *gradebook = students->assignment->gradebook;
    struct person *people = NULL;
    size_t count = 0;
    database_begin(gradebook, false);
    AUTO_JSON json_t *scores = term_scores(gradebook, NULL, err);
    roster_read(gradebook, &people, &count);

    buffer_add_text(out, "student_id,last_name,first_name,email,");
    const char *name;
    json_t *assignment;
    json_object_foreach (scores, name, assignment)
        add_field(out, name);
    buffer_add_text(out, "total,max_total,slip_days,remarks\n");
    for (size_t s = 0; s < students->students->count; s++) {
        struct person stranger = {students->students->items[s]};
        size_t at = 0;
        while (at < count && !same(people[at].id, stranger.id))
            at++;
        add_row(out, at < count ? &people[at] : &stranger, scores);
    }
    for (size_t i = 0; i < count; i++)
        person_free(&people[i]);
    free(people);
    return database_end(gradebook, err);
}
