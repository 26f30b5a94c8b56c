/*
 * The students that a report covers. Results are read from the gradebook one at a time, as they are
 * needed, so a report's memory does not grow with the class.
 */
#pragma once

#include "kernelhost/grading/course/result.h"

struct student_list {
    const struct assignment *assignment;
    const struct strings *students;
};

/* With the notes and the review that only a report needs, so it must not be saved. */
struct result *student_load(const struct assignment *assignment, const char *student,
                            struct error *err);

/* The result is borrowed. */
typedef void student_visitor(void *context, const struct result *result);

int student_list_visit(const struct student_list *students, student_visitor *visit, void *context,
                       struct error *err);
