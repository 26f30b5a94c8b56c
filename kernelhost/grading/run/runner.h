/*
 * Runs a repaired notebook from top to bottom and fills in its scores. A cell that hangs, crashes,
 * exits or runs out of memory is left behind: a fresh session replays the cells before it, and the
 * run goes on from the next.
 */
#pragma once

#include "kernelhost/grading/course/result.h"
#include "kernelhost/grading/run/jailed_kernel.h"
#include "notebooks/nbgrader/repair.h"

struct run {
    struct venue venue; /* the run sets its deadline */
    double time_limit;  /* for the whole submission */
    double time_left;   /* of that; the run takes off what it uses after its first kernel starts */
    bool strict;        /* nbgrader's rules decide the scores */
    bool trial;         /* the notebook is the solution, and the referee is to learn from it */
    bool out_of_space;  /* set if a cell failed for want of disk space */
    const struct notebook_result *reference; /* how the instructor's solution fared, or NULL */
};

/* Fails only if the host does. */
int run_notebook(struct run *run, struct repaired *repaired, struct notebook_result *result,
                 struct error *err);
