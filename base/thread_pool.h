/*
 * Threads for work that could block an event loop.
 *
 * Each customer has queues of its own, and a queue lets only a few of its jobs into the pool at
 * once. So customers take turns, and one with a thousand jobs delays the others as little as one
 * with a few. Long jobs have separate threads, of a lower priority, and never delay short ones.
 */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/error.h"

struct thread_pool;

/* Threads are started as they are needed, so they inherit whatever confines the loop's by then. */
struct thread_pool *thread_pool_new(struct event_base *loop, struct error *err);

/* First completes every job, and any that those add. */
void thread_pool_free(struct thread_pool **pool);

enum job_length {
    JOB_SHORT,
    JOB_LONG,
};

STAILQ_HEAD(tasks, task);

/* It must not move, and must outlive its jobs. Only the loop touches it. */
struct job_queue {
    struct thread_pool *pool;
    enum job_length length;
    unsigned room; /* for so many more jobs in the pool */
    struct tasks waiting;
};

/* With a `width` of 1, jobs run in the order they were added. */
void job_queue_init(struct job_queue *queue, struct thread_pool *pool, enum job_length length,
                    unsigned width);

typedef void job_step(void *job);

/*
 * Runs `work` on a thread, where it may touch nothing but the job, and then `done` on the loop.
 * Either may be NULL. Callers bound their jobs: each has a request or a session behind it.
 */
void job_queue_add(struct job_queue *queue, job_step *work, job_step *done, void *job);

/* The same for a short job of the pool's owner. */
void thread_pool_run(struct thread_pool *pool, job_step *work, job_step *done, void *job);
