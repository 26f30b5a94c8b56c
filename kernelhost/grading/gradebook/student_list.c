#include "kernelhost/grading/gradebook/student_list.h"

#include "kernelhost/grading/gradebook/gradebook.h"

int roll_visit(const struct roll *roll, roll_visitor *visit, void *context, struct error *err)
{
    for (size_t i = 0; i < roll->students->count; i++) {
        const char *student = roll->students->items[i];
        AUTO_RESULT struct result *result = gradebook_load(roll->assignment, student, err);
        if (!result)
            return -1;

        /* A score outlives the folder it came from. */
        result->submitted = !result->problem[0] || strings_contain(roll->submitters, student);
        visit(context, result);
    }
    return 0;
}
