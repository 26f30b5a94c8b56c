/*
 * Where a run's result goes. It is checked and pinned before any cell runs, so a mistake costs no
 * work, and a cell that swaps a folder for a link cannot steer the write elsewhere.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

struct destination {
    const char *path; /* borrowed */
    int fd;           /* the folder, or the stream itself */
    bool is_stream;
    struct stat replaced; /* zeroed unless a regular file is there already */
};

/* "-" is standard output. The caller closes `fd`, which is -1 after a failure. */
int destination_open(struct destination *destination, const char *path, struct error *err);

/* A file is replaced in one step and keeps its mode and owner. A link is replaced, not followed. */
int destination_write(const struct destination *destination, struct bytes content,
                      struct error *err);
