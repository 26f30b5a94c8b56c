/*
 * A jail: new namespaces, a read-only root, quotas and a confined first process.
 *
 * The sandbox supplies what every jail has: the system's program folders, a minimal /etc, /proc,
 * /dev, and a private /tmp, /dev/shm and home. A plan adds the rest.
 */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/packet.h"
#include "base/strings.h"
#include "sandbox/quota.h"

#define JAIL_UID 1000
#define JAIL_USER "user"
#define JAIL_HOME "/home/user"
#define JAIL_HOSTNAME "kernelhost"

/* Ends the text of every ERROR_MACHINE from here. */
#define SANDBOX_ADVICE ". Run `kernelhost check` for the fix"

/*
 * A host file or folder shown in the jail. The plan owns the strings. A writable source, and any
 * source within one, must be a real path: a link there could be a session's doing, and is refused.
 */
struct jail_mount {
    char *label;  /* for errors: `dataset "sales"` */
    char *source; /* NULL for a new, empty, writable folder in scratch space */
    char *target;
    bool writable;
    bool remove_only;  /* writable only so far that files can be deleted; that takes Landlock */
    bool is_workspace; /* counts against the disk quota; at its own path, only its growth does */
    bool is_data;      /* sockets and FIFOs in it must be unreachable */
    bool is_home;      /* mount points that are missing in it are made */
    struct strings pinned; /* folders in it, by relative path, that cannot be renamed or removed */
};

/* A file written into the jail's read-only root. The plan owns the path. */
struct jail_file {
    char *path;
    struct bytes content; /* borrowed */
    mode_t mode;
    char *text; /* owned, in place of `content` */
};

/* Where the supervisor listens in the jail's network. IPv4 is mapped into IPv6. */
struct jail_port {
    struct in6_addr address;
    uint16_t port;
};

/* A folder of the jail in which new files earn the user a note. The plan owns the strings. */
struct jail_watch {
    char *folder;
    char *note;
};

struct jail_plan {
    struct jail_mount *mounts; /* applied parents first, whatever their order here */
    size_t mount_count;
    struct jail_file *files;
    size_t file_count;
    struct jail_port *ports;
    size_t port_count;
    struct jail_watch *watches;
    size_t watch_count;
    struct strings hosts; /* more lines for /etc/hosts */
    char *user;           /* NULL for JAIL_USER */
    char *home;           /* NULL for JAIL_HOME */
    char *directory;
    struct strings argv; /* of PID 1, with an absolute path first */
    struct strings environment;
    struct quota quota;
};

void jail_plan_free(struct jail_plan *plan);

/* What all jails of one process share: the compiled filter, the cgroups' parent, the ids. */
struct sandbox;

/*
 * Call it while the process has one thread. An ordinary user's process moves into a user and mount
 * namespace of its own; children that it forks may go on using the sandbox. Sweeps up what a crash
 * left. `cgroup` is a delegated cgroup or NULL. A machine that cannot build jails is ERROR_MACHINE.
 */
struct sandbox *sandbox_open(const char *cgroup, struct error *err);
void sandbox_close(struct sandbox **sandbox);

/* Removes the cgroups of jails whose maker was killed, waiting a moment for those jails to die. */
void sandbox_sweep(const struct sandbox *sandbox);

/* The quota_kind flags of those that this machine cannot have Linux enforce exactly. */
unsigned sandbox_best_effort(const struct sandbox *sandbox);

struct sandbox_facts {
    bool own_users;     /* each jail has a host uid to itself */
    int cgroup_version; /* the machine's, or 0 */
    unsigned cgroups;   /* quota_kind flags of those that cgroups enforce */
    int landlock;       /* its version, or 0 */
};

struct sandbox_facts sandbox_describe(const struct sandbox *sandbox);

struct jail;

/*
 * Returns once PID 1 has been executed, with `fds` as its descriptors 0, 1, 2 and on; they stay
 * the caller's. The jail dies with the calling process.
 */
struct jail *jail_start(struct sandbox *sandbox, const struct jail_plan *plan,
                        const struct descriptors *fds, struct error *err);

/* Readable once PID 1 has ended. */
int jail_pidfd(const struct jail *jail);

/* Returns the socket that sandbox/openings.h describes, which the caller owns. Once a jail. */
int jail_take_openings(struct jail *jail);

int jail_freeze(struct jail *jail, bool frozen, struct error *err);

/* Kills every process, waits, and removes the cgroups. Returns PID 1's wait status. */
int jail_destroy(struct jail **jail);
