/* The digest of a dataset. It is cached, and read again only once a file's status has changed. */
#pragma once

#include "base/digest.h"
#include "base/error.h"

struct dataset_state {
    struct digest digest;
    double changed; /* the wall time of the last change to anything in it */
};

/*
 * A file's digest is that of its bytes. A folder's covers the names, contents and link targets
 * beneath it. `cache` is a directory descriptor, or -1 to read everything. `abandoned` may be NULL.
 */
int dataset_examine(const char *path, int cache, const atomic_bool *abandoned,
                    struct dataset_state *state, struct error *err);

/* A digest of what stat says of all beneath it, which reads no file. */
int dataset_fingerprint(const char *path, struct digest *fingerprint, struct error *err);
