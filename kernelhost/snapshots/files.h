/*
 * A workspace's files in a snapshot. The store remembers how the workspace looked at the last save
 * or restore, so that both copy only what has changed since. Both need the store's lock.
 */
#pragma once

#include "kernelhost/snapshots/store.h"

/* `name` is the one that the draft will get. What cannot be saved is added to its `not_saved`. */
int snapshot_save_files(struct draft *draft, const char *name, int workspace, struct error *err);

/*
 * Makes the workspace what it was. If it fails or is killed, calling it again finishes the work.
 * `store` is that of the workspace's session, and `name` the snapshot's there, if it is there.
 */
int snapshot_restore_files(const struct store *store, const struct snapshot *snapshot,
                           const char *name, int workspace, struct error *err);

/* Adds another snapshot's files to a draft. */
int snapshot_borrow_files(struct draft *draft, const struct snapshot *snapshot, struct error *err);
