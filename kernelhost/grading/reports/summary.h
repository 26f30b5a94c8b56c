/* What `kernelhost grade` prints for a person. */
#pragma once

#include <stdio.h>

#include "kernelhost/grading/course/identical.h"
#include "kernelhost/grading/gradebook/student_list.h"

/* Starts zeroed but for `questions`. */
struct summary {
    bool questions; /* a line for each question too */
    size_t statuses[GRADE_STATUS_COUNT];
    size_t awaiting;            /* marks to be given by hand */
    int width;                  /* of the first column */
    struct identical identical; /* which the caller frees */
};

/* With control characters spelled out. */
void summary_print_lines(FILE *to, const char *indent, const struct strings *lines);

/* Prints a line for each student, and counts them. With `quiet`, it only counts. */
int summary_print(struct summary *summary, const struct student_list *students, bool quiet,
                  struct error *err);

/* Prints each test's points for both. Returns whether the solution has all and the blank none. */
bool summary_validate(const struct result *solution, const struct result *blank, bool as_json);
