/* What defines one session, for its keeper and its supervisor. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"
#include "sandbox/privilege.h"

struct zeromq_binding;

/* The exit status of a session that a ZeroMQ client ended in order to restart it. */
#define SESSION_RESTARTING 75

/* The part that a command chooses. */
struct session_setup {
    const struct resolved_profile *resolved;
    const char *workspace; /* a host folder, shown at its own path; NULL for a private one */
    const char *notice;    /* optional: told to the user with the first cell */
    struct strings env;    /* optional: NAME=VALUE, beyond the profile's */
    int journal;           /* optional: an empty file to keep one in, for a receipt */

    /* For `kernel`. With a failure and no profile, the session answers every cell with it. */
    struct zeromq_binding *binding;
    const struct error *failure;
};

struct session_config {
    struct session_setup setup;
    struct profile limits; /* the profile, lowered by an order; it owns nothing */
    struct session_mounts mounts;
    struct account account;
    const char *id;
    bool disposable; /* nobody will look at its files, so the kernel need not exit in good order */

    /* All but `owner` may be -1. Only a detached session has a listener and snapshots. */
    int owner, listener, journal, workspace, snapshots, template;
};
