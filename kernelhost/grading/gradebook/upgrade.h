/* Brings a gradebook to the tables of nbgrader 0.9: from nothing, or from an earlier nbgrader's. */
#pragma once

#include "kernelhost/grading/course/course.h"
#include "kernelhost/grading/gradebook/database.h"

/* Keeps a copy of an old one beside it first, since that nbgrader cannot open the new. */
int gradebook_upgrade(struct database *gradebook, const struct course *course, struct error *err);
