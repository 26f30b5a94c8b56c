/* Making and opening the folder that kernelhost/session/folder.h lays out. */
#pragma once

#include "sandbox/privilege.h"

/* Descriptors, or -1. */
struct session_folder {
    int workspace, snapshots;
    int journal; /* locked, which marks the session as running */
    int listener;
};

/*
 * Makes what is missing, with the account's rights alone: that account can write here, so a root
 * caller must not act on what it finds. The caller closes `opened` even after a failure.
 */
int session_folder_open(int root, const char *id, bool detached, struct account account,
                        struct session_folder *opened, struct error *err);
void session_folder_close(struct session_folder *opened);
