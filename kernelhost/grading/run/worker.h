/* The unprivileged half of job.h: a process for one job. */
#pragma once

#include "kernelhost/grading/run/job.h"
#include "sandbox/host_confine.h"
#include "sandbox/unprivileged.h"

/* What confines every worker: it can open no file, make no socket and start no process. */
struct host_walls *worker_walls(struct error *err);

/* The child makes its requests on `socket`, and its answer is the run record. */
int worker_start(struct unprivileged_child *child, struct job *job, int socket,
                 struct host_walls *walls, struct error *err);
