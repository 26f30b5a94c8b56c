/*
 * What the marking page shows and changes, apart from HTTP. It keeps nothing of its own: every call
 * reads or writes the gradebook, so formgrader, `grade` and other markers may work at the same
 * time.
 */
#pragma once

#include "kernelhost/grading/gradebook/marks.h"

/* Starts zeroed. */
struct marking {
    struct assignment *assignment;
    struct question *questions;
    size_t count;
    struct strings everyone; /* whom the gradebook knew at the last overview */
};

#define AUTO_MARKING AUTO(marking_free)

/* Borrows the assignment, which must have been graded, and lets other commands at it. */
int marking_open(struct marking *marking, struct assignment *assignment, struct error *err);
void marking_free(struct marking *marking);

/* {assignment, questions, rubric, students}: how far each question is, and this one's marks. */
json_t *marking_overview(struct marking *marking, const struct question *question,
                         struct error *err);

/*
 * Each change says what its maker last saw. If that is no longer so, nothing is changed and the
 * error's number is EEXIST.
 */
typedef int marking_change(struct marking *marking, const struct question *question, json_t *change,
                           struct error *err);

marking_change marking_set_mark;   /* {student, seen, base, extra, items, note} */
marking_change marking_set_item;   /* {seen, text, deduction}; no `seen` adds, no `text` removes */
marking_change marking_set_review; /* {student, seen, settled} */

/* In excerpt.c. Each appends inert HTML: the cells around a question, or all of them. */
void excerpt_of_student(struct buffer *out, const struct question *question, const char *student,
                        bool whole);
void excerpt_of_solution(struct buffer *out, const struct question *question);
