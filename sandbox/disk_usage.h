/* Measures a workspace a slice at a time, so that a large one never holds up its caller. */
#pragma once

#include "sandbox/walk.h"

struct survey {
    int root;
    bool known;    /* whether one pass has finished */
    uint64_t size; /* at the last one */
    bool too_deep; /* part of it could not be measured, so `size` counts the filesystem's growth */
    double began;  /* when that one did */
    double due;    /* the earliest time for the next slice */

    struct walk walk;
    uint64_t sum;
    bool met_too_deep;
    uint64_t filesystem_free, unseen;
    double beginning, cost;
};

/* Does a slice if one is due. Passes are spaced by what they cost. */
void survey_advance(struct survey *survey);
void survey_free(struct survey *survey);
