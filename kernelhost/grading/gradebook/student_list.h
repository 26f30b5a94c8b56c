/*
 * The students that a report covers. Results are read from the gradebook one at a time, as they are
 * needed, so a report's memory does not grow with the class.
 */
#pragma once

#include "kernelhost/grading/course/result.h"

struct roll {
    const struct assignment *assignment;
    const struct strings *students;
    const struct strings *submitters; /* who has a folder in submitted/ */
};

/* The result is borrowed. */
typedef void roll_visitor(void *context, const struct result *result);

int roll_visit(const struct roll *roll, roll_visitor *visit, void *context, struct error *err);
