/*
 * An otter-grader assignment in source/: a master notebook, a notebook with tests in its metadata
 * or in tests/, or an autograder zip. Its tests are programs, so they are read in a jail.
 */
#pragma once

#include "kernelhost/grading/course/assignment.h"

/*
 * Returns 1 and adds the master if the assignment is otter's, or else 0. It then narrows the
 * assignment's files to those that a student's jail may see. Forks.
 */
int otter_source_read(struct assignment *assignment, enum assignment_use use, struct masters *list,
                      struct error *err);
