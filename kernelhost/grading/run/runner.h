/*
 * Runs a repaired notebook from top to bottom and fills in its sheet. A cell that hangs, crashes,
 * exits or runs out of memory is left behind: a fresh session replays the cells before it, and the
 * run goes on from the next.
 */
#pragma once

#include "kernelhost/grading/course/result.h"
#include "notebooks/nbgrader/repair.h"

struct run {
    /* Returns a socket to a new session, whose workspace is as the notebook first found it. */
    int (*open_session)(void *context, struct error *err);
    void *context;

    double time_limit; /* for the whole submission */
    double *time_left; /* of that; the run takes off what it uses after its first kernel starts */
    bool strict;       /* nbgrader's rules decide the scores */
    const struct notebook_result *reference; /* how the instructor's solution fared, or NULL */
};

/* Fails only if no session can be started. */
int run_notebook(const struct run *run, struct repaired *repaired, struct notebook_result *sheet,
                 struct error *err);
