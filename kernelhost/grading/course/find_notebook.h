/* Picks, among the notebooks that a student handed in, the one that answers a master. */
#pragma once

#include "kernelhost/grading/course/result.h"

#define FINDER_MAX_SIZE (100 * MIB)

struct candidates {
    const struct strings *paths;
    int *fds; /* open for reading, or -1, one for each path */
};

/* Opens what it can. Do it before giving up the right to; the caller frees `fds`. */
struct candidates candidates_open(int dir, const struct strings *paths);

/*
 * The file with the master's name or, failing that, the one with most of its cells. Anything
 * unusual is noted in the result. NULL with err->number ENOENT if nothing like it was handed in.
 */
struct notebook *find_notebook(const struct candidates *candidates,
                               const struct assignment *assignment, struct notebook_result *scored,
                               struct error *err);
