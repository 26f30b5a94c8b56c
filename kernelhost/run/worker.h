/*
 * The process that reads from a run's session. It gives up root and every descriptor it does not
 * need, and leaves its result in memory for its parent, which alone touches the user's files.
 *
 *     kernelhost run --- Ctrl-C, as bytes on a pipe ---> worker <---> supervisor <---> jail
 *                    <-- the result, in a memfd --------
 */
#pragma once

#include "kernelhost/run/runner.h"
#include "notebooks/html/html.h"
#include "sandbox/privilege.h"

struct job {
    struct notebook *notebook;
    struct run_settings settings;
    struct account account;
    const char *page_title; /* NULL for .ipynb */
    enum html_trust trust;
};

/*
 * Takes the session's socket, and returns once the worker has ended. From then on the signals that
 * stop a run stay blocked, so that the result is saved. A run that fails still gives `content`,
 * if its kernel started.
 */
int worker_run(const struct job *job, int socket, struct buffer *content, struct error *err);
