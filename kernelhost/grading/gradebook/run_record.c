#include "kernelhost/grading/gradebook/run_record.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"

static json_t *text(const char *value)
{
    return tree_text(bytes_of(value));
}

static json_t *write_score(const struct score *score)
{
    return json_pack("{ss sf so}", "outcome", outcome_name(score->outcome), "points", score->points,
                     "cause", text(score->cause));
}

/* NULL for an empty one, which json_pack then leaves out. */
static json_t *optional_text(const char *value)
{
    return value && value[0] ? text(value) : NULL;
}

static json_t *write_cell(const struct cell_score *mark)
{
    return json_pack("{so so si so so* so* so* so*}", "score", write_score(&mark->score),
                     "nbgrader", write_score(&mark->nbgrader), "value", mark->value, "detail",
                     text(mark->detail), "hint", optional_text(mark->hint), "answer",
                     optional_text(mark->answer.text), "plan", optional_text(mark->plan),
                     "unrefereed", optional_text(mark->unrefereed));
}

static json_t *write_notebook(const struct notebook_result *scored)
{
    json_t *marks = json_object(), *notes = json_array();
    for (const struct cell_score *mark = scored->marks; mark < scored->marks + scored->count;
         mark++)
        json_object_set_new(marks, mark->cell->role.id, write_cell(mark));
    for (size_t i = 0; i < scored->notes.count; i++)
        json_array_append_new(notes,
                              json_pack("{si so}", "concern", scored->notes.items[i].severity,
                                        "text", text(scored->notes.items[i].text)));
    return json_pack("{si so so so so}", "state", scored->state, "marks", marks, "notes", notes,
                     "setup_error", text(scored->setup_error), "nbgrader_failure",
                     text(scored->nbgrader_failure));
}

void run_record_encode(struct buffer *out, const struct result *result)
{
    json_t *notebooks = json_object();
    for (size_t i = 0; i < result->assignment->count; i++)
        json_object_set_new(notebooks, result->notebooks[i].master->name,
                            write_notebook(&result->notebooks[i]));
    AUTO_JSON json_t *record = json_pack(
        "{si so si ss ss ss ss so}", "version", RUN_RECORD_VERSION, "problem",
        text(result->problem), "fault", result->fault, "timestamp",
        moment_text(result->timestamp, false).text, "inputs", result->inputs.text, "presented",
        result->presented.text, "fingerprint", result->fingerprint.text, "notebooks", notebooks);
    tree_dump(out, record);
}

static unsigned read_choice(const json_t *object, const char *key, unsigned last)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value >= 0 && value <= last ? (unsigned)value : 0;
}

static struct score read_score(const json_t *object, double maximum)
{
    double points = json_number_value(json_object_get(object, "points"));
    struct score score = {outcome_named(tree_string(object, "outcome", "")),
                          MAX(0, MIN(points, maximum))};
    struct bytes cause = bytes_of(tree_string(object, "cause", ""));
    snprintf(score.cause, sizeof(score.cause), "%.*s",
             BYTES_ARG(utf8_head(cause, sizeof(score.cause) - 1)));
    return score;
}

static struct digest read_digest(const json_t *object, const char *key)
{
    struct digest digest = {0};
    if (digest_valid(tree_string(object, key, "")))
        snprintf(digest.text, sizeof(digest.text), "%s", tree_string(object, key, ""));
    return digest;
}

static void read_cell(struct cell_score *mark, const json_t *object)
{
    double points = mark->cell->role.points;
    const char *plan = tree_string(object, "plan", NULL);
    mark->score = read_score(json_object_get(object, "score"), points);
    mark->nbgrader = read_score(json_object_get(object, "nbgrader"), points);
    mark->value = read_choice(object, "value", VALUE_OTHER);
    mark->answer = read_digest(object, "answer");
    mark->plan = plan ? xstrdup(plan) : NULL;
    result_set_text(mark->detail, "%s", tree_string(object, "detail", ""));
    result_set_text(mark->hint, "%s", tree_string(object, "hint", ""));
    result_set_text(mark->unrefereed, "%s", tree_string(object, "unrefereed", ""));
}

static void read_notebook(struct notebook_result *scored, const json_t *object)
{
    scored->state = read_choice(object, "state", NOTEBOOK_GRADED);
    result_set_text(scored->setup_error, "%s", tree_string(object, "setup_error", ""));
    result_set_text(scored->nbgrader_failure, "%s", tree_string(object, "nbgrader_failure", ""));
    for (struct cell_score *mark = scored->marks; mark < scored->marks + scored->count; mark++) {
        const json_t *saved =
            json_object_get(json_object_get(object, "marks"), mark->cell->role.id);
        read_cell(mark, saved);
        if (!saved)
            scored->state = NOTEBOOK_NOT_GRADED;
    }
    size_t i;
    const json_t *note;
    json_array_foreach (json_object_get(object, "notes"), i, note)
        notes_add(&scored->notes, read_choice(note, "concern", SEVERITY_ALWAYS), "%s",
                  tree_string(note, "text", ""));
}

bool run_record_decode(struct result *result, struct bytes text)
{
    struct error ignored;
    AUTO_JSON json_t *record = tree_parse(text, &ignored);
    if (json_integer_value(json_object_get(record, "version")) != RUN_RECORD_VERSION)
        return false;
    result_reset(result);
    result->fault = read_choice(record, "fault", ERROR_MACHINE);
    result_refuse(result, "%s", tree_string(record, "problem", ""));
    result->inputs = read_digest(record, "inputs");
    result->presented = read_digest(record, "presented");
    result->fingerprint = read_digest(record, "fingerprint");
    if (moment_parse(bytes_of(tree_string(record, "timestamp", "")), &result->timestamp, &ignored) <
        0)
        result->timestamp = NAN;

    const json_t *notebooks = json_object_get(record, "notebooks");
    for (size_t i = 0; i < result->assignment->count; i++) {
        struct notebook_result *scored = &result->notebooks[i];
        read_notebook(scored, json_object_get(notebooks, scored->master->name));
        if (scored->state == NOTEBOOK_NOT_GRADED)
            result_refuse(result, "the assignment has changed since it was graded");
    }
    return true;
}
