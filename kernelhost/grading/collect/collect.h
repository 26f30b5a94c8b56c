/* `kernelhost collect` from start to end. It prints what became of every student and file. */
#pragma once

#include "kernelhost/grading/course/assignment.h"

struct collect_choices {
    const char *download; /* a zip file or a folder */
    const char *roster;   /* or NULL */
    const char *zone;     /* of times that name none; NULL for this machine's */
};

int collect(struct assignment *assignment, const struct collect_choices *choices,
            struct error *err);
