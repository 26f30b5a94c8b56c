/*
 * The launcher: a single-threaded process that keeps the privilege its caller gives up, and starts
 * templates and keepers for it. It takes fixed-size orders, which can only choose among and lower
 * what it was given at its start. It ends when its caller does.
 *
 * Under `root`, each session has a folder (kernelhost/session/folder.h), made on its first order
 * and owned by privilege_account().
 */
#pragma once

#include "base/random.h"
#include "kernelhost/profile/plan/resolved_profile.h"
#include "kernelhost/session/folder.h"

struct session_order {
    struct uuid id;
    uint32_t resolved; /* an index */

    /* Zero takes the profile's own, and so does anything above it. */
    struct quota quota;
    uint64_t max_output;
    double timeout, idle_timeout, lifetime;

    uint64_t datasets; /* bit N stands for the profile's Nth */

    /*
     * A detached session listens on its socket, keeps a journal and outlives the caller. Any other
     * ends when the socket that launcher_order returned is closed.
     */
    bool detached;
};

struct launcher;

/*
 * Forks, so call it before any thread exists and before privilege_drop. `root` is an absolute path
 * to a folder that privilege_account() can write. Fails if this machine cannot build jails.
 */
struct launcher *launcher_start(struct resolved_profile *const *profiles, size_t count,
                                const char *root, struct error *err);

/* Waits for the launcher, which first waits for its sessions that are not detached. */
void launcher_stop(struct launcher **launcher);

/* False once the launcher has died. Running sessions go on, but no order will succeed. */
bool launcher_alive(const struct launcher *launcher);

/*
 * Returns a socket to the new session's supervisor at once, without waiting for the jail. When it
 * returns, the folders exist and a detached session's socket takes connections. An id whose
 * session is still running is EADDRINUSE.
 */
int launcher_order(struct launcher *launcher, const struct session_order *order, struct error *err);
