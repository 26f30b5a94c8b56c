/* A student's way through a run: from submitted/ to a job, and from the job to the course. */
#pragma once

#include "kernelhost/grading/run/job.h"

/*
 * Compares what the student handed in with what was last graded. Sets `job` to the work that is
 * left, or to NULL if there is none. `rules` is a digest of all that every score depends on.
 */
int submission_plan(const struct assignment *assignment, const char *student, struct digest rules,
                    bool force, struct job **job, struct error *err);

/* Writes autograded/, feedback/ and, last, the gradebook. */
int submission_store(struct job *job, struct error *err);
