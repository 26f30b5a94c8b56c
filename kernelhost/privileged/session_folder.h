/* A session's folder under a launcher's root, laid out as launcher.h says. */
#pragma once

#include "sandbox/privilege.h"

/* Descriptors, or -1. */
struct home {
    int workspace;
    int journal; /* locked, which marks the session as running */
    int listener;
};

/*
 * Makes what is missing, with the account's rights alone: that account can write here, so a root
 * caller must not act on what it finds. The caller closes the home even after a failure.
 */
int home_open(int root, const char *id, bool detached, struct account account, struct home *home,
              struct error *err);
void home_close(struct home *home);
