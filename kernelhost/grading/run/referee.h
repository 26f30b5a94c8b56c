/*
 * The referee: a second jail, which has the instructor's cells and files and nothing of a
 * student's. A test runs there, and asks the student's kernel for the values and calls that it
 * needs. The worker carries those messages across without reading them.
 * guest/python/kernelhost_engine/grading/ is the other side.
 */
#pragma once

#include "kernelhost/grading/course/result.h"
#include "kernelhost/grading/run/cell_listener.h"
#include "kernelhost/grading/run/jailed_kernel.h"

/* Starts zeroed but for the first three members. */
struct referee {
    struct jailed_kernel kernel;
    const struct notebook_result *solution; /* which has the plans */

    /* Set for a trial, where the student is the solution and the plans are being made. */
    const struct notebook *answers;

    size_t next; /* the first of the master's cells that it has not seen */
};

/* How a test went. Each text is NULL if there is nothing to say. */
struct ruling {
    struct step step; /* the student's, ending as the test did. `said` is the test's last value */
    char *doubt;      /* why the test cannot be decided */
    char *detail;     /* more of that, for the teacher alone */
    char *note;       /* how the answers differ from what the test relies on */
    char *suspicion;  /* the same, but it matters only if points were lost */
    char *unfit;      /* in a trial: why the test cannot be refereed */
    char *plan;       /* in a trial, otherwise */
};

#define AUTO_RULING AUTO(ruling_free)

void ruling_free(struct ruling *ruling);

bool referee_takes(const struct referee *referee, const struct master_cell *test);

/* For a trial: in the student's new session, before any cell. */
void referee_watch(struct jailed_kernel *student);

/* `listener`, which may be NULL, hears the test's outputs and last the student's reply. */
struct ruling referee_judge(struct referee *referee, struct jailed_kernel *student,
                            const struct master_cell *test, struct cell_listener *listener);

/* It starts afresh when it is next needed. */
void referee_end(struct referee *referee);
