/* Host user ids for jails, and the user namespaces that map to them. */
#pragma once

#include "sandbox/privilege.h"

/*
 * The ids that root hands out. The first is privilege_account() unless the machine has a
 * `kernelhost` user, the second runs templates, and each jail leases one of the rest.
 */
struct id_range {
    uid_t first;
    uid_t count; /* 0 for a process that has only its own id */
};

struct id_range identity_range(void);

/* Templates run as this account, and it owns every jail's user namespace so that they can join. */
struct account identity_of_templates(struct id_range range);

/* Picks an id that no other jail on the machine has. It is held until `*lease` is closed. */
int identity_lease(struct id_range range, struct account *account, int *lease, struct error *err);

/* Maps one id in the new user namespace of a process; 0 is the caller. */
int identity_map(pid_t pid, struct account inside, struct account outside, bool privileged,
                 struct error *err);

/* A namespace for MOUNT_ATTR_IDMAP that shows `owner`'s files as `viewer`'s. Sets errno. */
int identity_view(struct id_range range, struct account owner, struct account viewer);
