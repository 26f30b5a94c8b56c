/*
 * What lateness means for one student. The deadline is the due date, plus their extension, plus
 * their accommodation. Past it, whole slip days are spent while they last, and the rest is
 * penalised.
 */
#pragma once

#include "kernelhost/grading/course/result.h"

/* Until when the student could still hand in at no cost, or NAN. */
double late_last_free_moment(const struct result *result);

/* Past the deadline; 0 if on time, or if either moment is unknown. */
double late_seconds(const struct result *result);

/* That this submission would spend, and that it can. */
double late_slip_days_wanted(const struct result *result);
double late_slip_days(const struct result *result);

/* Works out the penalties from the present scores. */
void late_settle(struct result *result);

/* For the student and the teacher, or NULL if there is nothing to say. The caller frees it. */
char *late_describe(const struct result *result);
