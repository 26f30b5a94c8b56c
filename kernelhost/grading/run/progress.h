/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include "base/base.h"

struct progress {
    bool shown;
    size_t total, done;
    size_t worked; /* of those done, the ones that took time */
    double started, drawn;
};

struct progress progress_begin(size_t total);
void progress_step(struct progress *progress, bool worked);

/* Erases the bar. */
void progress_end(struct progress *progress);
