/*
 * What people enter: marks, comments, rubrics and reviews.
 *
 * A question's rubric is a list of deductions. A mark is a base, usually the question's points,
 * less the items that apply. nbgrader's tables get the sum, and a comment with a line for each
 * item, so formgrader shows the same; what it changes there is taken as the new base and the new
 * note.
 *
 * All of these work within the caller's transaction, and fail as database.h says.
 */
#pragma once

#include "kernelhost/grading/course/result.h"

/* A cell with points. */
struct question {
    const struct assignment *assignment;
    size_t notebook; /* an index into the masters, and into a result's notebooks */
    const struct master_cell *cell;
};

/* Appends them all, in order. */
void questions_list(const struct assignment *assignment, struct question **questions,
                    size_t *count);

/* The caller frees it. */
char *question_full_name(const struct question *question);

struct cell_score *question_score(const struct question *question, const struct result *result);

/* Owns its members. */
struct hand_mark {
    double base;   /* NAN while there is no mark */
    double extra;  /* credit, or NAN */
    json_t *items; /* an array of their ids */
    char *note;    /* the comment, less the items' lines */
};

#define AUTO_HAND_MARK AUTO(hand_mark_free)

void hand_mark_free(struct hand_mark *mark);
struct hand_mark hand_mark_read(const struct question *question, const char *student);

/* With `has_seen`, the person looked at the present answer, so the mark is no longer stale. */
void hand_mark_write(const struct question *question, const char *student,
                     const struct hand_mark *mark, bool has_seen);

/* Gives it a base that makes it come to `score`. */
void hand_mark_set_score(const struct question *question, struct hand_mark *mark, double score);

/* [{"id", "text", "deduction"}], which the caller frees. */
json_t *rubric_read(const struct question *question);

/* An `id` of 0 adds an item and a NULL `text` removes one. Every mark that has it follows. */
void rubric_write(const struct question *question, int id, const char *text, double deduction);

/* Whether a person has settled all of the result's warnings, for these very answers. */
bool review_is_settled(const struct result *result);
void review_settle(const struct result *result, bool settled);
