/* A session's folder under a launcher's root, laid out as launcher.h says. */
#pragma once

#include "sandbox/privilege.h"

/* Descriptors, or -1. */
struct session_folder {
    int workspace;
    int journal; /* locked, which marks the session as running */
    int listener;
};

/*
 * Makes what is missing, with the account's rights alone: that account can write here, so a root
 * caller must not act on what it finds. The caller closes the home even after a failure.
 */
int session_folder_open(int root, const char *id, bool detached, struct account account,
                        struct session_folder *home, struct error *err);
void session_folder_close(struct session_folder *home);
