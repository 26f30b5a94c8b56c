/* Sends the steps of a receipt to a session, and compares two lists of steps. */
#pragma once

#include "base/json_tree.h"

/* The socket stays the caller's. Root sends them through an unprivileged child. */
int replay_steps(int socket, const json_t *steps, struct error *err);

/* Fails with the first cell that ran in `before` and came out otherwise in `now`. */
int replay_compare(const json_t *before, const json_t *now, struct error *err);

/* Whether a step is a cell that reached the kernel and ended. */
bool step_ran(const json_t *step);
