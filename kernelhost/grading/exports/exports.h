/* Scores for other programs. A student who was not graded never has one, not even 0. */
#pragma once

#include "kernelhost/grading/exports/lms_file.h"
#include "kernelhost/grading/gradebook/student_list.h"

/* nbgrader's columns, `status`, and the questions that are `unmarked`. */
int export_csv(struct buffer *out, const struct student_list *students, struct error *err);

/* In totals.c: every assignment of the course, and the sum. */
int export_totals(struct buffer *out, const struct student_list *students, struct error *err);

/* In feedback_zip.c: the feedback pages, named so that the LMS they came from knows whose they are.
 */
int export_feedback_zip(struct buffer *out, const struct student_list *students, struct error *err);

/* What --json prints. */
int export_json(struct buffer *out, const struct student_list *students, struct error *err);

/* Gradescope's results.json. Only a result with a score has one. */
void export_gradescope(struct buffer *out, const struct result *result);

/*
 * In lms.c: the worksheet with its grades filled in and every other byte as it was. With `scale`,
 * scores are converted to the worksheet's maximum. Logs who could not be placed.
 */
int export_lms_file(struct buffer *out, const struct lms_file *file,
                    const struct student_list *students, bool scale, struct error *err);
