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

static json_t *write_sheet(const struct notebook_result *sheet)
{
    json_t *marks = json_object(), *notes = json_array();
    for (const struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++)
        json_object_set_new(marks, mark->cell->role.id,
                            json_pack("{so so si so}", "score", write_score(&mark->score),
                                      "nbgrader", write_score(&mark->nbgrader), "value",
                                      mark->value, "detail", text(mark->detail)));
    for (size_t i = 0; i < sheet->notes.count; i++)
        json_array_append_new(notes, json_pack("{si so}", "concern", sheet->notes.items[i].severity,
                                               "text", text(sheet->notes.items[i].text)));
    return json_pack("{si so so so so}", "state", sheet->state, "marks", marks, "notes", notes,
                     "setup_error", text(sheet->setup_error), "nbgrader_failure",
                     text(sheet->nbgrader_failure));
}

void run_record_encode(struct buffer *out, const struct result *result)
{
    json_t *sheets = json_object();
    for (size_t i = 0; i < result->assignment->count; i++)
        json_object_set_new(sheets, result->sheets[i].master->name,
                            write_sheet(&result->sheets[i]));
    AUTO_JSON json_t *record = json_pack(
        "{si so si ss ss ss so}", "version", RUN_RECORD_VERSION, "problem", text(result->problem),
        "fault", result->fault, "timestamp", moment_text(result->timestamp, false).text, "inputs",
        result->inputs.text, "presented", result->presented.text, "notebooks", sheets);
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

static void read_sheet(struct notebook_result *sheet, const json_t *object)
{
    sheet->state = read_choice(object, "state", SHEET_GRADED);
    result_set_text(sheet->setup_error, "%s", tree_string(object, "setup_error", ""));
    result_set_text(sheet->nbgrader_failure, "%s", tree_string(object, "nbgrader_failure", ""));
    for (struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++) {
        const struct role *role = &mark->cell->role;
        const json_t *saved = json_object_get(json_object_get(object, "marks"), role->id);
        mark->score = read_score(json_object_get(saved, "score"), role->points);
        mark->nbgrader = read_score(json_object_get(saved, "nbgrader"), role->points);
        mark->value = read_choice(saved, "value", VALUE_OTHER);
        result_set_text(mark->detail, "%s", tree_string(saved, "detail", ""));
        if (!saved)
            sheet->state = SHEET_NOT_GRADED;
    }
    size_t i;
    const json_t *note;
    json_array_foreach (json_object_get(object, "notes"), i, note)
        notes_add(&sheet->notes, read_choice(note, "concern", SEVERITY_ALWAYS), "%s",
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
    snprintf(result->inputs.text, sizeof(result->inputs.text), "%s",
             tree_string(record, "inputs", ""));
    snprintf(result->presented.text, sizeof(result->presented.text), "%s",
             tree_string(record, "presented", ""));
    if (moment_parse(bytes_of(tree_string(record, "timestamp", "")), &result->timestamp, &ignored) <
        0)
        result->timestamp = NAN;

    const json_t *sheets = json_object_get(record, "notebooks");
    for (size_t i = 0; i < result->assignment->count; i++) {
        struct notebook_result *sheet = &result->sheets[i];
        read_sheet(sheet, json_object_get(sheets, sheet->master->name));
        if (sheet->state == SHEET_NOT_GRADED)
            result_refuse(result, "the assignment has changed since it was graded");
    }
    return true;
}
