/* `kernelhost grade` from start to end: who is graded, marks from a file, and the reports. */
#pragma once

#include "kernelhost/grading/grading.h"
#include "kernelhost/grading/reports/reports.h"

struct class_choices {
    const struct strings *students; /* only these, unless it is empty */
    bool force;
    const char *marks; /* a file for marks_file.h, or NULL */
    const struct report_choices *reports;
};

/* Checks every choice before it writes anything. Returns how many could not be graded. */
int grade_class(struct grading *grading, const struct class_choices *choices, struct error *err);
