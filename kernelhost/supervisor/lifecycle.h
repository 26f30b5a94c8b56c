/*
 * A session's life. It does no I/O: it is told what has happened, and tells its owner what to do.
 *
 *     STARTING --ready--> RUNNING --stop, restart, rescue--> LEAVING
 *        ^  |                |  ^-----------restored-----------' |
 *        |  '--------------> KILLING <-----exit or timeout-------'
 *        |                     |
 *        '--a request-- DOWN <-'--> the process exits
 */
#pragma once

#include "kernelhost/supervisor/verdict.h"

enum phase {
    PHASE_STARTING, /* the keeper is building a jail, or the kernel is not ready yet */
    PHASE_RUNNING,
    PHASE_LEAVING, /* the kernel was asked to exit, or to fall back to its rescue point */
    PHASE_KILLING, /* the keeper is removing the jail */
    PHASE_DOWN,    /* the next request starts a jail */
};

enum lifecycle_action {
    DO_START_JAIL,
    DO_KILL_JAIL,
    DO_REAP_JAIL, /* the same, for one that is dying by itself */
    DO_ASK_TO_EXIT,
    DO_ASK_TO_ROLL_BACK,
    DO_ANNOUNCE_READY,
    DO_ANNOUNCE_RESCUE, /* these three are explained by `reason` */
    DO_ANNOUNCE_END,
    DO_ANNOUNCE_FAILURE,
    DO_FINISH,
};

enum lifecycle_fact {
    FACT_WORK_WAITS,
    FACT_EXIT_HELPS, /* the kernel is free to exit by itself, and may have files to flush */
    FACT_CAN_ROLL_BACK,
};

struct lifecycle_owner {
    void (*act)(void *context, enum lifecycle_action action);
    bool (*holds)(void *context, enum lifecycle_fact fact);
    void (*set_deadline)(void *context, double seconds); /* for lifecycle_timed_out; 0 is none */
    void *context;
};

/* Others only read it. */
struct lifecycle {
    struct lifecycle_owner owner;
    bool ends_on_expiry; /* else only its kernel does */
    enum phase phase;
    struct stop_reason reason; /* why the jail is going, or went */
    bool was_ready, exiting;
};

/* The first jail is on its way already. */
void lifecycle_begin(struct lifecycle *life, struct lifecycle_owner owner, bool ends_on_expiry);

/* For a request that needs the kernel: whether it can be sent now. If not, that is seen to. */
bool lifecycle_wake(struct lifecycle *life);

void lifecycle_restart(struct lifecycle *life);

/* Ends the kernel in good order if it can: it has expired, or has said that it will exit. */
void lifecycle_retire(struct lifecycle *life, const struct stop_reason *reason);

/* Ends the kernel because of a limit; it may survive by its rescue point. */
void lifecycle_kill(struct lifecycle *life, const struct stop_reason *reason);

/* Ends the session. */
void lifecycle_exit(struct lifecycle *life, enum cause cause);

/* What has happened. `death` explains one that nobody ordered, and has the variables' fate. */
void lifecycle_ready(struct lifecycle *life);
void lifecycle_start_failed(struct lifecycle *life, const struct error *err, bool jail_exists);
void lifecycle_restored(struct lifecycle *life, const struct stop_reason *death);
void lifecycle_link_closed(struct lifecycle *life, const struct error *err);
void lifecycle_jail_gone(struct lifecycle *life, const struct stop_reason *death);
void lifecycle_keeper_lost(struct lifecycle *life, const char *how);
void lifecycle_timed_out(struct lifecycle *life);
