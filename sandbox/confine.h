/*
 * The last step into a jail, taken by its PID 1 and by every fork of a template alike. This file
 * is also built into guest/confine.so.
 */
#pragma once

#include <sched.h>

#include "base/packet.h"
#include "sandbox/seccomp.h"

#define JAIL_NAMESPACES                                                                            \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* Plain data. Zero means no limit. */
struct confinement {
    uint64_t file_size;
    uint64_t tasks; /* where no cgroup counts them */
    cpu_set_t cpus; /* where no cgroup shares them out */
    bool landlock;
    struct filter filter;
};

/*
 * The descriptors that let a process into a running jail: these, then the Landlock ruleset if there
 * is one, then one for each cgroup.
 */
enum entry_descriptor {
    ENTRY_TERMS, /* a file that holds a struct confinement, then the working directory */
    ENTRY_INIT,  /* a pidfd */
    ENTRY_FIXED_COUNT,
};

/* Each descriptor is a cgroup's list of members. The caller has one thread. */
int confine_to_cgroups(const int *members, size_t count, struct error *err);

/* In the jail's namespaces: sets limits, gives up privilege, and enforces Landlock and seccomp. */
int confine(const struct confinement *terms, int ruleset, struct error *err);

/* Joins a running jail and is confined. Only the caller's children get its PID namespace. */
int confine_enter(const struct descriptors *entry, struct error *err);
