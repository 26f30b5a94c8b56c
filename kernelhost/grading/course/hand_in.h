/*
 * Finding what a student handed in. It belongs in submitted/STUDENT/A/, but the folder may be
 * spelled another way, the notebook may lie loose beside it, and either may be zipped.
 */
#pragma once

#include "kernelhost/grading/course/assignment.h"
#include "notebooks/nbgrader/note.h"
#include "sandbox/temporary.h"

#define HAND_IN_LIMITS ((struct file_limits){10000, 1 * GIB})

/*
 * Appends, sorted, the students with something for this assignment and those with nothing. Warns
 * of what in submitted/ belongs to no student or to no assignment.
 */
int hand_in_list(const struct assignment *assignment, struct strings *submitters,
                 struct strings *others, struct error *err);

bool hand_in_exists(const struct assignment *assignment, const char *student);

/*
 * Returns the folder that holds `files`, or -1. Where they had to be gathered or unpacked, that is
 * `unpacked`, which starts zeroed and which the caller removes. All that is unusual goes in
 * `notes`.
 */
int hand_in_open(const struct assignment *assignment, const char *student,
                 struct temporary *unpacked, struct files *files, struct notes *notes);
