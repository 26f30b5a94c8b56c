/*
 * Work on a session's snapshots, one job at a time, on a thread and under a deadline.
 * The files that decide which jobs there are share the state below.
 */
#pragma once

#include "base/thread_pool.h"
#include "kernelhost/snapshots/store.h"
#include "kernelhost/supervisor/supervisor.h"

enum snapshot_task {
    TASK_SAVE,     /* gives the manifest, and `quiet` if nothing but a request can outdate it */
    TASK_PUT_BACK, /* the files, and makes the image the current one; gives the manifest */
    TASK_LOAD,     /* gives the engine's report */
    TASK_PREPARED, /* the same for the image of --prepare, which is not in the store */
    TASK_DELETE,   /* `name` may be several, with spaces between */
    TASK_LIST,
};

struct snapshot_job {
    enum snapshot_task task;
    const char *name;
    void (*done)(struct supervisor *s, const struct snapshot_job *job); /* optional */

    bool files;        /* a save has them too */
    bool is_new;       /* a save may not replace another: EEXIST */
    const char *needs; /* a save is only worth making if this one can be read: ENOENT */
    bool yields;       /* no request waits for it */
    bool background;   /* a save that the engine must not stop for: EBUSY if it would have to */
    bool in_cell;      /* the engine waits for it, in a magic */

    /* The outcome. */
    bool failed, cancelled;
    struct error err;
    json_t *result;
};

struct snapshots {
    struct thread_pool *pool;
    struct job_queue queue;
    TAILQ_HEAD(, job) jobs;
    int engine;    /* the socket that takes each order's socket to the present engine, or -1 */
    uint64_t size; /* of the store, after the last job */

    /* hibernation.c and waking.c */
    bool awake;      /* the present jail has what the store had for it */
    bool prepared;   /* or, with nothing there, has been given the image of --prepare */
    bool changed;    /* its variables are in no image */
    bool current;    /* SNAPSHOT_CURRENT exists */
    bool whole;      /* and has every variable */
    char *same_as;   /* a snapshot with the variables as they are now, or NULL */
    char *target;    /* a snapshot to go back to before anything else happens, or NULL */
    bool replacing;  /* the jail is being ended for that */
    json_t *arrival; /* how that went: {problems} or {error} */
    uint64_t count;  /* of cells, which goes on across a restore */
    struct event *quiet_timer;
    double last_save; /* how long it took */
    struct rest *rest;
    bool died;     /* the last jail, as opposed to being ended */
    char *failure; /* of a load, for the first cell of the jail after it */

    /* snapshot_requests.c: how its last save went */
    json_t *saved;
    struct error save_error;
};

int snapshot_jobs_set_up(struct supervisor *s, struct error *err);

/* Copies the job and its strings. `done` runs on the loop, whatever happens. */
void snapshot_job_start(struct supervisor *s, const struct snapshot_job *job);

/* Whether any job is left, or any but those that yield. */
bool snapshot_jobs_pending(const struct supervisor *s, bool even_yielding);

/* Ends those that yield, or all that would use the jail. */
void snapshot_jobs_cancel(struct supervisor *s, bool all);

/* Has every save fail for that reason. */
void snapshot_jobs_give_up_saving(struct supervisor *s, const char *reason);

/* Waits for the thread. */
void snapshot_jobs_finish(struct supervisor *s);

/*
 * Whether the store is this session's alone. One that goes with a folder of the user's has only
 * what the magics put there.
 */
static inline bool snapshots_are_sessions(const struct supervisor *s)
{
    return s->config->snapshots >= 0 && !s->config->setup.personal;
}
