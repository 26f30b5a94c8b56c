/* Measures a workspace a slice at a time, so that a large one never holds up its caller. */
#pragma once

#include "sandbox/walk.h"

struct disk_usage {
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
void disk_usage_advance(struct disk_usage *disk_usage);
void disk_usage_free(struct disk_usage *disk_usage);
