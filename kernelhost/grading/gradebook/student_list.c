#include "kernelhost/grading/gradebook/student_list.h"

#include <math.h>

#include "kernelhost/grading/course/hand_in.h"
#include "kernelhost/grading/gradebook/gradebook.h"
#include "kernelhost/grading/gradebook/marks.h"
#include "kernelhost/grading/gradebook/roster.h"

static void add_circumstances(struct result *result)
{
    bool has_folder = hand_in_exists(result->assignment, result->student);
    const struct settings *settings = &result->assignment->settings;
    struct notes *notes = &result->notebooks[0].notes;

    /* A score outlives the folder it came from. */
    result->submitted = has_folder || !result->problem[0];
    if (result->submitted && !has_folder)
        notes_add(notes, SEVERITY_ALWAYS, "The submission is gone; this is the score that it had.");

    AUTO_COLLECTED struct collected collected = collected_read(result->assignment, result->student);
    if (collected.late && isnan(result->timestamp))
        notes_add(
            notes,
            settings->late.amount.value || settings->slip_days ? SEVERITY_ALWAYS : SEVERITY_NONE,
            "Canvas calls it late, but not by how much; put the time in its " TIMESTAMP_FILE ".");
    result->reviewed = review_is_settled(result);
}

struct result *student_load(const struct assignment *assignment, const char *student,
                            struct error *err)
{
    database_begin(assignment->gradebook, false);
    AUTO_RESULT struct result *result = gradebook_load(assignment, student, err);
    if (result)
        add_circumstances(result);
    return database_end(assignment->gradebook, err) < 0 ? NULL : TAKE(result);
}

int student_list_visit(const struct student_list *students, student_visitor *visit, void *context,
                       struct error *err)
{
    database_begin(students->assignment->gradebook, false);
    for (size_t i = 0; i < students->students->count; i++) {
        AUTO_RESULT struct result *result =
            student_load(students->assignment, students->students->items[i], err);
        if (result)
            visit(context, result);
    }
    return database_end(students->assignment->gradebook, err);
}
