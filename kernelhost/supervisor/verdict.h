/* Why a cell or a kernel was stopped, and the sentences that tell the user. Pure. */
#pragma once

#include "base/error.h"
#include "base/random.h"
#include "kernelhost/profile/profile.h"

enum cause {
    CAUSE_NONE,
    CAUSE_TIME,
    CAUSE_MEMORY,
    CAUSE_DISK,
    CAUSE_LIFETIME,
    CAUSE_IDLE,
    CAUSE_REST, /* at a client's wish, or for a shutdown */
    CAUSE_CRASH,
    CAUSE_PROTOCOL, /* the kernel broke the link's rules */
    CAUSE_START,
    CAUSE_RESTART,
    CAUSE_STOP,
    CAUSE_INTERRUPT, /* before the cell had begun */
    CAUSE_CUT_SHORT, /* interrupted, and the kernel did not say how far it had got */
    CAUSE_CANCEL,
    CAUSE_EXIT,
    CAUSE_UNEXPECTED, /* its value does not fit the schema */
    CAUSE_HOST,       /* one of our own processes failed */
    CAUSE_UNRECORDED, /* it would have run without a trace in the journal */
    CAUSE_FULL,       /* the workspace is far past its quota */
    CAUSE_ROOM,       /* and then no longer */
    CAUSE_SILENCE,    /* the kernel went idle without a reply */
    CAUSE_OVERLOAD,
    CAUSE_DENIED,
    CAUSE_APPROVAL,
    CAUSE_CONFLICT, /* an idempotency key, with other code */
};

/* What became of the variables. */
enum state {
    STATE_KEPT,
    STATE_ROLLED_BACK,
    STATE_LOST,
};

struct stop_reason {
    enum cause cause;
    enum state state;
    double used;         /* bytes or seconds, by the cause */
    double limit;        /* seconds, for CAUSE_TIME */
    int status;          /* the kernel's exit status, or 128 plus its signal */
    struct error detail; /* a reason in someone else's words, or empty */
    struct uuid approval;
};

const char *state_name(enum state state);

/* The reply's metadata.kernelhost.status, the error's name, and a word for logs. */
const char *cause_status(enum cause cause);
const char *cause_ename(enum cause cause);
const char *cause_name(enum cause cause);

/* One or two sentences, which the caller frees. `best_effort` holds quota_kind flags. */
char *stop_reason_text(const struct stop_reason *reason, const struct profile *limits,
                       unsigned best_effort);

/* For limits that the code met without being stopped, from meter_event flags. NULL if none. */
char *limits_met_text(unsigned events, const struct profile *limits, unsigned best_effort);

/* For a jail that cannot write in its workspace. The caller frees it. */
char *workspace_full_text(uint64_t size, const struct profile *limits);
