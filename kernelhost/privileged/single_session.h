/*
 * Starting a session for one command, as `kernel` and `run` do. Servers and grading runs, which
 * start many, use launcher.h. Either way the caller gets a socket to the session's supervisor and
 * speaks docs/internals/session-protocol.md on it, through protocol/link.h.
 */
#pragma once

#include <sys/types.h>

#include "kernelhost/profile/plan/resolved_profile.h"

struct zeromq_binding;

struct session_setup {
    const struct resolved_profile *resolved;
    const char *workspace; /* a host folder, shown at its own path; NULL for a private one */
    const char *notice;    /* optional: told to the user with the first cell */
    struct strings env;    /* optional: NAME=VALUE, beyond the profile's */
    int journal;           /* optional: an empty file to keep one in, for a receipt */

    /* For `kernel`. With a failure and no resolved profile, the session answers every cell with it.
     */
    struct zeromq_binding *binding;
    const struct error *failure;
};

struct session {
    int socket;
    pid_t keeper;
};

/*
 * Forks, so call it while the process has one thread. It does not wait for the jail: requests
 * queue, and if the jail cannot start they are answered with the reason. Closing the socket ends
 * the session.
 */
int session_start(const struct session_setup *setup, struct session *session, struct error *err);

/* From session_wait: a ZeroMQ client ended the session in order to restart it. */
#define SESSION_RESTARTING 75

/* Once the socket is closed: waits until nothing of the session is left. 0 if it ended well. */
int session_wait(const struct session *session);
