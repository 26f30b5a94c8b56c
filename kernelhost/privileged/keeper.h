/*
 * The keeper: a session's privileged process, and its supervisor's parent.
 *
 *     keeper -+- supervisor     unprivileged; reads the link and the clients
 *             `- init           PID 1 of the jail
 *
 * It builds and removes jails on a few fixed requests and reads nothing else. When the supervisor
 * is gone, for whatever reason, it removes the jail and exits.
 */
#pragma once

#include "kernelhost/privileged/single_session.h"
#include "sandbox/meter.h"
#include "sandbox/privilege.h"

/* Everything that defines one session. The keeper and the supervisor inherit it by fork. */
struct session_config {
    struct session_setup setup;
    struct profile
        limits; /* the resolved profile's profile, lowered by an order; it owns nothing */
    struct session_mounts mounts;
    struct account account;
    const char *id;
    bool disposable; /* nobody will look at its files, so the kernel need not exit in good order */

    /* All but `owner` may be -1. Only a detached session has a listener. */
    int owner, listener, journal, workspace, template;
};

/* Each is one byte on the keeper's socket, and is answered by one report. */
enum keeper_request {
    KEEPER_START,
    KEEPER_KILL,
    KEEPER_REAP, /* kill, after giving an init that is on its way out time to say why */
    KEEPER_FREEZE,
    KEEPER_THAW,
};

/* The first jail is started unasked. */
struct keeper_report {
    enum keeper_request request;
    bool failed;
    struct error error;
    struct meter_ticket ticket; /* after a start */
    int status;                 /* after a kill: the kernel's exit status, or 128 plus its signal */
};

/* The descriptors that come with a start's report. The meter's follow. */
enum {
    STARTED_LINK,
    STARTED_LOG,
    STARTED_PROXY, /* only with allowed hosts */
};

/*
 * Runs in a new child. Without a sandbox it opens its own, and closes every descriptor that the
 * configuration does not name. Exits with the supervisor's status.
 */
_Noreturn void keeper_run(const struct session_config *config, struct sandbox *sandbox);

/*
 * For a new background process: takes a name for ps, and leaves the terminal's and the client's
 * signals, standard input and standard output to the process that the user started.
 */
void keeper_detach(const char *name);
