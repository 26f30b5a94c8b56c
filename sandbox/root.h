/* Carries out a layout and makes it the root, in a process that has a new mount namespace. */
#pragma once

#include "sandbox/layout.h"

/* Descriptors that the caller owns, whether or not root_build succeeds. */
struct root {
    int top;
    int scratch;
    int covers;  /* the filesystem of the files that cover Linux's */
    int meminfo; /* the one of them that is kept up to date, or -1 */
    int proc;    /* -1 for a template */
    int ruleset; /* what Landlock should allow there, or -1 */
};

/* The process already has its final ids, and still has capabilities. `landlock` may be 0. */
int root_build(struct root *root, const struct layout *layout, int landlock, struct error *err);
