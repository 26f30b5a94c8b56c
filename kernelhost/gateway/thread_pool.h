/* A few threads for file work that could block the loop. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

struct workers;

struct workers *workers_new(struct event_base *loop, struct error *err);

/* First completes every job, and any that those add. */
void workers_free(struct workers **workers);

typedef void job_step(void *job);

/*
 * Runs `work` on a thread, where it may touch nothing but the job, and then `done` on the loop.
 * Jobs are bounded by their callers: each has a request or a session behind it.
 */
void workers_run(struct workers *workers, job_step *work, job_step *done, void *job);
