/* Getting a version 2 cgroup into a state where jails can be made beneath it. */
#pragma once

#include "sandbox/proc_files.h"

/*
 * A cgroup that shares out controllers can hold no process itself. If all of those in `folder` are
 * kernelhost's, they move to a leaf beneath it; another program is never moved. Returns the parent
 * for jails, which the caller frees, and its controllers; or NULL if memory cannot be limited.
 */
char *delegation_prepare(const char *folder, struct setting *enabled);

/* Asks systemd, the user's own unless this is root, to move this process to a delegated scope. */
bool delegation_request_scope(void);
