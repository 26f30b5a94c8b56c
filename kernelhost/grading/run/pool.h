/*
 * Runs jobs, a worker for each, and serves their requests: the privileged half of job.h. It takes
 * over SIGINT, SIGTERM and SIGHUP, so that a run stops between results and never inside one.
 *
 * The workspaces share a disk. A job that may have met it full is run again with the disk to
 * itself, and if that is not enough, it is not graded.
 */
#pragma once

#include "kernelhost/grading/run/job.h"
#include "kernelhost/grading/run/kernels.h"

struct pool;

#define AUTO_POOL AUTO(pool_free)

/* Borrows the kernels. Forks, so the process must have one thread. */
struct pool *pool_new(const struct kernels *kernels, size_t size, struct error *err);

/* Ends any jobs that are still running, and removes every workspace. */
void pool_free(struct pool **pool);

const struct kernels *pool_kernels(const struct pool *pool);
bool pool_has_room(const struct pool *pool);

/* Takes the job. */
void pool_start(struct pool *pool, struct job *job);

/*
 * Returns the next job to finish, which the caller frees. Its workspace lasts until the next wait.
 * NULL once none is running, or a signal has come.
 */
struct job *pool_wait(struct pool *pool);

bool pool_interrupted(struct pool *pool);
