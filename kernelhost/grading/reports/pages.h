/* The two HTML pages. Whatever came from a student is text in them, and no script runs. */
#pragma once

#include "kernelhost/grading/gradebook/student_list.h"

#define PAGES_STYLE "kernelhost/grading/reports/pages.css"

/* For the student. The notebook has been redacted, and is NULL if it did not run. */
void student_page(struct buffer *out, const struct result *result,
                  const struct notebook_result *scored, const struct notebook *notebook,
                  json_t *pictures);

/* For the teacher; it links to the feedback pages from reports/. `solution` may be NULL. */
int class_page(struct buffer *out, const struct student_list *students,
               const struct result *solution, const struct strings *changes, struct error *err);

/*
 * Appends markup from a pattern in which each {} stands for the next argument, a string, escaped.
 * The pages put nothing that they did not write themselves into markup any other way.
 */
void markup(struct buffer *out, const char *pattern, ...);

/* "8 of 12" */
struct number points_out_of(double points, double maximum);

/* The same for one question: "? of 2" until it has been marked. */
struct number points_earned(const struct notebook_result *scored, const struct cell_score *mark);

/* Appends a sentence for each test that the referee cannot judge. `solution` may be NULL. */
void list_unrefereed(const struct result *solution, struct strings *sentences);
