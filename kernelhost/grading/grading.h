/* A grading run: the instructor's solution first, and then every submission that has changed. */
#pragma once

#include "kernelhost/grading/run/pool.h"

/* Starts zeroed but for the first three members. */
struct grading {
    struct assignment *assignment;
    struct profile *profile;
    size_t jobs;

    struct kernels kernels;
    struct pool *pool;
    struct result *solution; /* NULL if the course has no source/ */
    size_t graded;           /* in this run, as opposed to found unchanged */
};

#define AUTO_GRADING AUTO(grading_end)

/* Starts the pool and runs the solution, which also shows that sessions start. Writes nothing. */
int grading_begin(struct grading *grading, struct error *err);
void grading_end(struct grading *grading);

/*
 * Warns if the solution loses points. Unless forced, refuses one that earns nothing after an error
 * outside its answers, since a missing package would give the whole class 0.
 */
int grading_check_solution(const struct grading *grading, bool force, struct error *err);

/* Runs the release as a student who did nothing would hand it in. The caller frees the result. */
struct result *grading_run_blank(struct grading *grading, struct error *err);

/*
 * With `force`, also what has not changed. An interrupted run is an error that says what is left.
 * The gradebook must have been prepared.
 */
int grading_run(struct grading *grading, const struct strings *students, bool force,
                struct error *err);
