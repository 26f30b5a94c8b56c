/*
 * The process that reads from a run's session. It gives up root and every descriptor it does not
 * need, and leaves its result in memory for its parent, which alone touches the user's files.
 *
 *     kernelhost run --- Ctrl-C, as bytes on a pipe ---> worker <---> supervisor <---> jail
 *                    <-- asks for linked images ------
 *                    <-- the results -----------------
 */
#pragma once

#include "kernelhost/run/jail_files.h"
#include "kernelhost/run/runner.h"
#include "notebooks/html/report.h"
#include "sandbox/privilege.h"

enum result_format {
    FORMAT_NOTEBOOK,
    FORMAT_PAGE,
    FORMAT_COUNT,
};

struct run_job {
    struct notebook *notebook;
    struct run_settings settings;
    struct account account;
    bool wanted[FORMAT_COUNT];

    /* For a page. */
    struct report report;
    const struct jail_files *files;
    const struct strings *libraries; /* where plotly.js may be */
};

/* Starts zeroed. The caller frees `all`. */
struct run_results {
    struct buffer all;
    struct bytes in[FORMAT_COUNT]; /* views of it */
};

/*
 * Takes the session's socket, and returns once the worker has ended. From then on the signals that
 * stop a run stay blocked, so that the results are saved. A run that fails has results too, if its
 * kernel started.
 */
int worker_run(const struct run_job *job, int socket, struct run_results *results,
               struct error *err);
