/*
 * Making and opening what kernelhost/session/folder.h lays out. Beneath `root` these act with the
 * account's rights alone: it can write there, so root must not act on what it finds.
 */
#pragma once

#include "kernelhost/privileged/orders.h"
#include "kernelhost/session/config.h"

/*
 * For whoever orders: makes what is missing. For a detached session it adds the journal, whose lock
 * marks the session as running, and the listener.
 */
int session_folder_make(int root, const struct session_order *order, const struct profile *profile,
                        struct account account, struct descriptors *fds, struct error *err);

/* For the keeper: fills in the workspace and the snapshots, and makes a tenant's folder. */
int session_folder_open(const char *root, const struct session_order *order, struct account account,
                        struct session_config *config, struct error *err);

/* Does nothing for a profile without --tenant-folder. */
int session_folder_make_tenant_root(const struct profile *profile, struct account account,
                                    struct error *err);
