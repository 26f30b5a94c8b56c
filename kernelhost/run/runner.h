/* Runs a notebook's cells, top to bottom, on one session. */
#pragma once

#include "kernelhost/session/blocking_client.h"
#include "notebooks/notebook.h"

struct run_settings {
    bool allow_errors;
    bool show_progress;
    bool log_output; /* copy the cells' streams to standard error */
};

/* Starts zeroed. */
struct run_outcome {
    bool started;        /* the kernel ran, so the notebook is worth saving */
    size_t failed_cells; /* that only allow_errors let pass */
};

/*
 * Fills in the notebook's outputs as far as the run gets; cells that it did not reach are cleared.
 * A byte on `stops` interrupts the run, and a second one or a close ends it at once.
 */
int runner_run(struct notebook *notebook, struct client *client,
               const struct run_settings *settings, int stops, struct run_outcome *outcome,
               struct error *err);
