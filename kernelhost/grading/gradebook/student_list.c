#include "kernelhost/grading/gradebook/student_list.h"

#include "kernelhost/grading/gradebook/gradebook.h"

int student_list_visit(const struct student_list *students, student_visitor *visit, void *context,
                       struct error *err)
{
    for (size_t i = 0; i < students->students->count; i++) {
        const char *student = students->students->items[i];
        AUTO_RESULT struct result *result = gradebook_load(students->assignment, student, err);
        if (!result)
            return -1;

        /* A score outlives the folder it came from. */
        result->submitted = !result->problem[0] || strings_contain(students->submitters, student);
        visit(context, result);
    }
    return 0;
}
