/*
 * The folder in which the host keeps one session's snapshots. Its jail sees it read-only.
 *
 *     NAME/manifest.json    when it was made, what it has, and what it could not have
 *     NAME/IMAGE.index      the image of the variables, which only an engine reads,
 *     NAME/PACK ...         and the packs of that image
 *     NAME/files            the list of the workspace's files,
 *     NAME/COPY ...         and their contents
 *
 * Packs and copies have random names and never change. A snapshot takes those that it has in common
 * with another, of any session, as hard links. So each folder is whole by itself, and deleting one
 * needs no bookkeeping. A snapshot is written as a draft, synced, and renamed into place.
 *
 * Everything here blocks, and belongs on a worker thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/json_tree.h"

#define SNAPSHOT_VERSION 1
#define SNAPSHOT_MANIFEST "manifest.json"
#define STORE_MAX_SNAPSHOTS 1000

/* The names that start with a dot are the host's own, and are not listed. */
#define SNAPSHOT_CURRENT ".current"  /* the variables as they are now, to wake from */
#define SNAPSHOT_STALE ".stale"      /* the same, once a cell has run since */
#define SNAPSHOT_BEFORE ".before"    /* to go back to if a cell or a restore fails */
#define SNAPSHOT_BRANCH ".branch"    /* for a branch from now */
#define STORE_MAPPED ".mapped"       /* links to the packs that the present jail has loaded */
#define STORE_RESTORING ".restoring" /* names a snapshot whose files are yet to be put back */

/* In a manifest: the notice of a loss, if no cell had yet shown it. Whoever loads it is told. */
#define SNAPSHOT_UNTOLD "untold"

#define PROBLEM_FILE "file" /* as the type in `not_saved` */

#define SNAPSHOT_NAME_RULE                                                                         \
    "use up to 64 letters, digits and . _ : -, starting with a letter or digit"
bool snapshot_name_valid(const char *name);

struct store {
    int folder;                   /* borrowed */
    uint64_t quota;               /* 0 for none */
    bool personal;                /* a user's own, which several kernels may have open */
    const atomic_bool *cancelled; /* optional: ends any long step with ECANCELED */
    int lock;
};

/* One process at a time may change a store, or borrow from it. */
int store_lock(struct store *store, struct error *err);
void store_unlock(struct store *store);

/* -1 and ECANCELED once the work is no longer wanted. */
int store_check(const struct store *store, struct error *err);

/* A snapshot that is open for reading. ENOENT if there is none of that name. */
struct snapshot {
    int folder;
    json_t
        *manifest; /* version, created, size, files, not_saved, image?, packs?, and the maker's */
};

#define AUTO_SNAPSHOT AUTO(snapshot_close)

int snapshot_open(int store, const char *name, struct snapshot *snapshot, struct error *err);
void snapshot_close(struct snapshot *snapshot);

static inline bool snapshot_has_files(const struct snapshot *snapshot)
{
    return json_is_true(json_object_get(snapshot->manifest, "files"));
}

/* What a user is told of one: {id, created, size, not_saved}. */
json_t *snapshot_describe(const char *name, const json_t *manifest);

/* Those that users named, oldest first. One that cannot be read is listed with an `error`. */
json_t *store_list(int store, struct error *err);

/* The name of the newest with an image, hidden ones included, or NULL. The caller frees it. */
char *store_newest(int store);

/* What the store takes on disk, with each shared file counted once. */
uint64_t store_size(int store);

/* Needs the lock. ENOENT if there is none. */
int store_remove(const struct store *store, const char *name, struct error *err);

/* A snapshot in the making. It needs the lock, and leaves nothing unless it is committed. */
struct draft {
    const struct store *store;
    int folder;
    uint64_t room; /* that the quota leaves */
    json_t *manifest;
};

#define AUTO_DRAFT AUTO(draft_end)

int draft_begin(struct draft *draft, const struct store *store, struct error *err);
void draft_end(struct draft *draft);

/* Returns a new file. The caller charges what it writes there beforehand; EDQUOT past the quota. */
int draft_create(struct draft *draft, const char *name, struct error *err);
int draft_charge(struct draft *draft, uint64_t size, struct error *err);

/* Both add a file: with another's content, or as a link to the one of that name in `folder`. */
int draft_copy(struct draft *draft, int source, const char *name, struct error *err);
int draft_borrow(struct draft *draft, int folder, const char *name, struct error *err);

/* Returns once it is on disk, in the place of any earlier snapshot of that name. */
int draft_commit(struct draft *draft, const char *name, struct error *err);

/* Keeps holes, and shares blocks where the filesystem can. `draft`, which is charged, may be NULL.
 */
int store_copy(const struct store *store, struct draft *draft, int source, int target,
               struct error *err);
