/* Gives a new jail the files and variables that the store has for it. See hibernation.h. */
#pragma once

#include "kernelhost/supervisor/snapshot_job.h"

/*
 * Whether the jail has its files and variables, and no job is in the way. If not, that is seen to.
 * With `may_sleep`, variables that are in an image need not be loaded.
 */
bool waking_wake(struct supervisor *s, bool may_sleep);

/* Has the next waking_wake go back to that snapshot, in a new jail, and set `arrival`. */
void waking_go_back(struct supervisor *s, const char *name);

/* A list of problems as "x (a generator: ...), y (...)". The caller frees it. */
char *problems_text(const json_t *problems);
