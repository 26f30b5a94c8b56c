/* What can be ordered of a launcher, and the launcher's own loop. See launcher.h. */
#pragma once

#include <stdatomic.h>

#include "base/random.h"
#include "kernelhost/profile/plan/resolved_profile.h"
#include "kernelhost/session/limits.h"
#include "sandbox/privilege.h"

#define ORDER_MAX_TENANT 128

struct session_order {
    struct uuid id;
    uint32_t resolved; /* an index */

    /* Zero takes the profile's own, and so does anything above it. */
    struct limits limits;

    uint64_t datasets; /* bit N stands for the profile's Nth */

    /*
     * A detached session listens on its socket, keeps a journal and outlives the caller. Any other
     * ends when the socket that launcher_order returned is closed.
     */
    bool detached;

    bool snapshots; /* it gets a folder for them even if it is not detached */

    /* With --tenant-folder: whose. That folder exists once the supervisor has answered anything. */
    char tenant[ORDER_MAX_TENANT + 1];

    bool prepares; /* it runs the profile's --prepare, with more room and no time limit */
};

/* The descriptors that come with one. The last two are a detached session's. */
enum {
    ORDER_OWNER,
    ORDER_JOURNAL,
    ORDER_LISTENER,
    ORDER_DESCRIPTORS,
};

struct order_means {
    struct resolved_profile *const *profiles;
    size_t count;
    int socket;
    struct account account, supervisors;
    struct sandbox *sandbox;
    const char *root;     /* a real path */
    atomic_int *patience; /* shared with the warden, which counts it down once a silence */
};

/* Fills orders until the socket is closed. Unless it is stuck, it renews the patience. */
int orders_serve(const struct order_means *means);
