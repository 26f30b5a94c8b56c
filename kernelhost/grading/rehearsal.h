/* A student's own check: their notebook stands in for the assignment, and runs as in grading. */
#pragma once

#include "kernelhost/grading/course/assignment.h"

/*
 * An assignment of that one notebook and the files beside it, for assignment_close. Appends a
 * sentence to `warnings` for each thing in its cells that would cost points.
 */
struct assignment *rehearsal_open(const char *path, struct strings *warnings, struct error *err);
