/*
 * Starting a session for one command, as `kernel` and `run` do. Servers and grading runs, which
 * start many, use launcher.h. Either way the caller gets a socket to the session's supervisor and
 * speaks docs/internals/session-protocol.md on it, through protocol/link.h.
 */
#pragma once

#include <sys/types.h>

#include "kernelhost/session/config.h"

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

/* Once the socket is closed: waits until nothing of the session is left. 0 if it ended well. */
int session_wait(const struct session *session);
