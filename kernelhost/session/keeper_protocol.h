/* All that a supervisor can ask of its keeper, over a packet socket. */
#pragma once

#include "sandbox/meter.h"

/* Seconds between signs of life. A supervisor that gives none is continued, and at last killed. */
#define KEEPER_PULSE 5.0

/* Each is one byte. */
enum keeper_request {
    /* Answered by one report. */
    KEEPER_START,
    KEEPER_START_FULL, /* a jail that can only read and delete in its workspace */
    KEEPER_KILL,
    KEEPER_REAP, /* kill, after giving an init that is on its way out time to say why */
    KEEPER_FREEZE,
    KEEPER_THAW,
    KEEPER_COUNT_DELETED,

    /* Not answered. */
    KEEPER_ALIVE,  /* the first of all comes with the supervisor's pidfd */
    KEEPER_POLICY, /* comes with the descriptors of kernelhost/governance/policy_command.h */
};

/* The first jail is started unasked. */
struct keeper_report {
    enum keeper_request request;
    bool failed;
    struct error error;
    struct meter_ticket ticket; /* after a start */
    int status;                 /* after a kill: the kernel's exit status, or 128 plus its signal */
    uint64_t deleted;           /* bytes in deleted files that the jail still holds */
};

/* The descriptors that come with a start's report. */
enum {
    STARTED_LINK,
    STARTED_LOG,
    STARTED_SNAPSHOTS,
    STARTED_OPENINGS,
    STARTED_METER, /* and all after it */
};

/*
 * Landlock keeps a supervisor out of its jail's /proc. Where no cgroup counts, the meter sends this
 * on a socket of its own, and waits for it to come back filled in.
 */
struct keeper_count {
    uint64_t careful;
    struct process_list processes;
};
