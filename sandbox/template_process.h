/*
 * Warm starts: a trusted process, the template, does slow start-up work once, and its forks join
 * fresh jails.
 *
 *     launcher   warm_start(plan)
 *     keeper     jail_start, warm_export_entry, and sends those descriptors to the template
 *     template   forks; the child calls kernelhost_enter, which is in the asset guest/confine.so:
 *
 *         int kernelhost_enter(const int *fds, size_t count, char *reason, size_t reason_size);
 *
 * That takes the descriptors in their order, and closes them. The child must have one thread. On
 * 0 it is in the jail's cgroups, namespaces and working directory, confined as PID 1 is; on -1 it
 * must exit. It is not itself in the PID namespace, but its children are. So it closes every other
 * descriptor of the template's, forks twice, waits for the middle process and exits, which leaves
 * the last to the jail's init. Until the template reaps it, it counts as one of the jail's tasks.
 */
#pragma once

#include "sandbox/jail.h"

struct warm_process {
    pid_t pid;
    int pidfd; /* readable once it has ended */
};

/*
 * Runs a plan's program with the mounts and files that a jail would have, but with no network and
 * no capabilities, and none of a jail's other walls or quotas: it must never run a user's code.
 * Writable folders of the host are refused. It returns after the exec, with `fds` as in
 * jail_start, and the process dies with the caller.
 */
int warm_start(struct sandbox *sandbox, const struct jail_plan *plan, const struct descriptors *fds,
               struct warm_process *process, struct error *err);

/* Kills it, waits and returns the wait status. Forks that have joined jails live on. */
int warm_stop(struct warm_process *process);

/* Adds at most 8 descriptors for kernelhost_enter, which the caller owns. */
int warm_export_entry(const struct jail *jail, struct descriptors *fds, struct error *err);
