/*
 * A cell, or a request like one, that has its subshell to itself, a deadline and an output limit.
 * Its reply and idle are held until both have come, and then go out with the verdict.
 */
#pragma once

#include "kernelhost/supervisor/cell_ending.h"

/* NULL unless the request is a cell, or is about checkpoints or snapshots. */
struct running_cell *running_cell_new(struct request *request);

/* For any request: starts to note the files that it changes, if it asks for that. */
void running_cell_watch_files(struct request *request);

/* Its turn has come and the kernel is ready. Returns true if that ended it instead. */
bool running_cell_start(struct request *request);

/* From the kernel. */
void running_cell_output(struct request *request, struct message *message);
void running_cell_hold_reply(struct request *request, struct message *reply);
void running_cell_hold_idle(struct request *request);
bool running_cell_has_reply(const struct request *request);
bool running_cell_has_idle(const struct request *request);

/* Shows the output that is held back, as before a prompt. */
void running_cell_show_output(struct request *request);

void running_cell_interrupt(struct request *request);

/* Interrupts it, and if that does not end it, the kernel is killed. */
void running_cell_cancel(struct request *request);

/* Interrupts whatever is running because of a limit, and says so when it ends. */
void running_cells_stop(struct supervisor *s, enum cause cause);

/* Moves every deadline, for time that the jail spent frozen. */
void running_cells_postpone(struct supervisor *s, double seconds);

/* Whether a running cell has a rescue point to fall back to. */
bool running_cells_rescuable(const struct supervisor *s);
