/* What the gradebook says across assignments, whoever graded them. Each function reads it once. */
#pragma once

#include "kernelhost/grading/course/assignment.h"

/*
 * Every assignment with a submission, in the order they were due, or else the one named:
 *
 *     {"ps1": {"maximum": 10, "students": {"ada": {"score": 7, "unmarked": 1, "slip_days": 0}}}}
 *
 * The score is null for a submission that was not graded. The caller frees it.
 */
json_t *term_scores(struct database *gradebook, const char *assignment, struct error *err);

/* Slip days go to the earliest assignment first, so grading one can put a later one out of date. */
int term_check_slip_days(const struct assignment *assignment, struct error *err);
