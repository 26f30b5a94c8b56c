/* A few threads for file work that could block the loop. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

struct thread_pool;

struct thread_pool *thread_pool_new(struct event_base *loop, struct error *err);

/* First completes every job, and any that those add. */
void thread_pool_free(struct thread_pool **workers);

typedef void job_step(void *job);

/*
 * Runs `work` on a thread, where it may touch nothing but the job, and then `done` on the loop.
 * Jobs are bounded by their callers: each has a request or a session behind it.
 */
void thread_pool_run(struct thread_pool *workers, job_step *work, job_step *done, void *job);
