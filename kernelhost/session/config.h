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

    /* Optional: a folder for snapshots with files. Else a workspace has its user's personal one. */
    const char *snapshots;
    bool personal;

    /* For `kernel`. With a failure and no profile, the session answers every cell with it. */
    struct zeromq_binding *binding;
    const struct error *failure;
};

struct session_config {
    struct session_setup setup;
    struct profile limits; /* the profile, lowered by an order; it owns nothing */
    struct session_mounts mounts;
    const char *id;
    bool disposable; /* nobody will look at its files, so the kernel need not exit in good order */
    bool lacks_folders; /* so it ends once it has said why, and the next order tries again */

    int owner;
    int listener, journal, workspace, snapshots; /* may be -1; a detached session has all four */
    int measured;        /* a folder of the user's that only the meter reads, or -1 */
    int keeper, counter; /* the supervisor's ends of keeper_protocol.h */
};

/*
 * A supervisor shares no memory with its keeper, and is sent the fields that config.c names. That
 * is one packet, whose descriptors session_config_read takes. What it allocates lasts for good.
 */
int session_config_send(int socket, const struct session_config *config, struct error *err);
int session_config_read(struct descriptors *fds, struct session_config *config, struct error *err);
