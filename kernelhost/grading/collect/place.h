/*
 * Puts one student's uploads in submitted/. What is there already is never lost: it stays if the
 * download has nothing newer, and otherwise moves to superseded/STUDENT/ASSIGNMENT-N.
 */
#pragma once

#include "kernelhost/grading/collect/class_list.h"

enum placing {
    PLACED_NEW,
    PLACED_AGAIN,
    PLACED_UNCHANGED,
    PLACED_OLDER, /* than what is there, which stays */
    PLACED_KINDS,
};

/*
 * `handed_in` may be NAN. Returns an enum placing, and adds to the member's remarks each file that
 * is not placed as it came.
 */
int place_submission(const struct assignment *assignment, const struct download *download,
                     struct member *member, double handed_in, struct error *err);
