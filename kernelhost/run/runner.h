/* Runs a notebook's cells, top to bottom, on one session. */
#pragma once

#include "kernelhost/session/blocking_client.h"
#include "notebooks/notebook.h"

struct run_settings {
    bool allow_errors;
    bool show_progress;
    bool log_output; /* copy the cells' streams to standard error */
};

/*
 * Fills in the notebook's outputs as far as the run gets; cells that it did not reach are cleared.
 * A byte on `stops` interrupts the run, and a second one or a close ends it at once. `started` says
 * whether the kernel ever ran, and so whether the notebook is worth saving.
 */
int runner_run(struct notebook *notebook, struct client *client,
               const struct run_settings *settings, int stops, bool *started, struct error *err);
