/*
 * nbgrader's gradebook.db, read and written so that nbgrader can go on using it. Each function is
 * one transaction. None changes what a person entered; that is for marks.h.
 */
#pragma once

#include "kernelhost/grading/course/result.h"
#include "kernelhost/grading/gradebook/database.h"

#define GRADEBOOK_FILE "gradebook.db"
#define GRADEBOOK_SQL "kernelhost/grading/gradebook/"

/* Creates it if the course has none. */
struct database *gradebook_open(const struct course *course, struct error *err);

/*
 * Readies the course's gradebook for this assignment's results. Settings without a late penalty get
 * that of the last run.
 */
int gradebook_prepare(struct assignment *assignment, struct error *err);

/* NAN for none. */
double gradebook_due(struct database *gradebook, const char *assignment);

/* Appends every known student who is not in the list yet, and sorts it. */
int gradebook_add_roster(const struct assignment *assignment, struct strings *students,
                         struct error *err);

/* What is known of a student, if only the id. */
struct result *gradebook_load(const struct assignment *assignment, const char *student,
                              struct error *err);

/* Without `scores`, only the record and the lateness are written. */
int gradebook_save(const struct result *result, bool scores, struct error *err);

/* In gradebook_masters.c. */

/* Gives a notebook to lay the stored cells into, which may be empty. */
typedef struct notebook *layout_loader(const void *context, const char *name);

/* Appends the stored masters, if any. The caller frees them, even after a failure. */
int gradebook_load_masters(struct database *gradebook, const char *assignment,
                           layout_loader *load_layout, const void *context,
                           struct master ***masters, size_t *count, struct error *err);

/* Whether masters with this digest were put there by a grading run, and not by a release. */
bool gradebook_only_copied(struct database *gradebook, const char *assignment,
                           struct digest digest);

/*
 * Stores the due date and, unless they came from there, the masters. Refuses to drop a question
 * that has manual marks.
 */
int gradebook_save_assignment(const struct assignment *assignment, enum assignment_use use,
                              struct error *err);
