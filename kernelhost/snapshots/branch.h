/*
 * Starting one session from another's snapshot. The branch's store also gets its history: for each
 * ancestor, oldest first and counted from 0,
 *
 *     .ancestry/N        its journal, up to the snapshot that the next one was made from
 *     .ancestry/N.json   {session, kernel_id, snapshot}; the last is null for a branch from "now"
 */
#pragma once

#include "kernelhost/snapshots/store.h"

#define STORE_ANCESTRY ".ancestry"

struct branch {
    struct store source, store;
    int source_journal; /* or -1 */
    int workspace;
    const char *snapshot;
    const json_t *ancestor; /* what N.json will hold */

    /* If set, the branch keeps the snapshot under this name, and gets its files when it wakes. */
    const char *keep_as;
};

/* Takes both locks. ENOENT if there is no such snapshot. */
int branch_fill(struct branch *branch, struct error *err);
