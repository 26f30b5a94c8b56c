/* A keeper's jail: one at a time, forked from the template if that works and else cold. */
#pragma once

#include "kernelhost/session/config.h"
#include "kernelhost/session/keeper_protocol.h"

struct session_jail {
    const struct session_config *config;
    struct sandbox *sandbox;
    int template;      /* a socket, or -1 */
    struct jail *jail; /* or NULL */
};

/* Replaces any that is there. Fills in the ticket or the error, and adds the STARTED descriptors.
 */
int session_jail_start(struct session_jail *self, struct keeper_report *report,
                       struct descriptors *fds);

/* Returns the kernel's exit status, or 128 plus its signal. */
int session_jail_destroy(struct session_jail *self);
