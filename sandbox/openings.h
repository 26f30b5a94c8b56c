/*
 * What is opened inside a jail for its supervisor: listeners in its network, a watch on some of its
 * folders, and the file behind its /proc/meminfo. PID 1 opens them before it runs anything, and
 * leaves them in a socket, so that the processes between pass on a single descriptor.
 */
#pragma once

#include "sandbox/jail.h"

/* Owns its members. */
struct jail_openings {
    struct descriptors listeners; /* in the order of the plan's ports */
    int meminfo;                  /* or -1 */
    int inotify;                  /* or -1 */
    struct watched_folder {
        int watch; /* as inotify names it, or -1 if Linux had none to spare */
        char *folder, *note;
    } * watched;
    size_t watched_count;
};

/* In PID 1, once it has its root and while it has capabilities. Returns the socket. */
int jail_openings_make(const struct jail_plan *plan, int meminfo, struct error *err);

/* Empties the socket, without waiting. */
void jail_openings_receive(int socket, struct jail_openings *openings);
void jail_openings_free(struct jail_openings *openings);
