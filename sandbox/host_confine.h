/*
 * seccomp and Landlock for kernelhost's own unprivileged processes. A confined process can compute,
 * start threads and use the descriptors that it holds or is sent. It opens only the files that it
 * was allowed, and can never execute a program, trace a process or make a namespace.
 *
 *     AUTO_WALLS struct host_walls *walls = host_walls_new(HOST_NETWORK, err);
 *     host_walls_allow(walls, state_folder, ".", GRANT_ALL);
 *     privilege_drop(account, err);
 *     host_walls_enter(walls, err);
 *
 * A refused call fails with ENOSYS and a refused file with EACCES. On a Linux without Landlock,
 * files are guarded by their owners and modes alone.
 */
#pragma once

#include "base/error.h"
#include "sandbox/landlock.h"

/* Flags for what a job needs beyond that. */
enum host_ability {
    HOST_NETWORK = 1 << 0,      /* make TCP and UDP sockets */
    HOST_NAMES = 1 << 1,        /* read /etc and the libraries: resolver, time zones, iconv */
    HOST_UNIX_SOCKETS = 1 << 2, /* connect to named ones; Landlock 9 limits that to GRANT_ALL */
    HOST_CHILDREN = 1 << 3,     /* fork, and send signals */
};

struct host_walls;

#define AUTO_WALLS AUTO(host_walls_free)

/* Compiles the filter, which takes a millisecond or two. Any number of forks may use the result. */
struct host_walls *host_walls_new(unsigned abilities, struct error *err);
void host_walls_free(struct host_walls **walls);

/* Allows a file, or a folder and all beneath it. One that cannot be opened stays out of reach. */
void host_walls_allow(struct host_walls *walls, int dir, const char *path,
                      enum landlock_grant grant);

/* For good, and for all later threads and children. The process must have one thread. */
int host_walls_enter(struct host_walls *walls, struct error *err);
