/* Puts an assignment together from the course's folders, its settings and its gradebook. */
#pragma once

#include "kernelhost/grading/course/assignment.h"

#define AUTO_ASSIGNMENT AUTO(assignment_close)

/* Writes nothing. `flags` is as for settings_load. */
struct assignment *assignment_open(const char *course, const char *name, const json_t *flags,
                                   enum assignment_use use, struct error *err);
void assignment_close(struct assignment **assignment);
