/* What the files of sandbox/ share, and nobody else needs. */
#pragma once

#include "sandbox/cgroup.h"
#include "sandbox/confine.h"
#include "sandbox/jail.h"
#include "sandbox/uid_range.h"

/* It holds no descriptor, so a forked child may close all of its own. */
struct sandbox {
    struct id_range ids;
    struct account supervisor; /* who runs meters */
    struct hierarchy hierarchy;
    int landlock; /* its version, or 0 */
    struct strings system_paths;
    struct filter filter;
};

struct jail {
    const struct sandbox *sandbox;
    struct quota quota;
    struct confinement terms;
    char *directory;
    struct account account; /* on the host */
    struct cgroup *cgroup;
    pid_t pid;
    int pidfd;
    int lease;
    int proc; /* the jail's own /proc */
    int scratch;
    int openings;
    int ruleset;
    int workspace; /* as the supervisor may see it; -1 unless a quota needs it scanned */
    bool workspace_is_private;
};

static inline bool sandbox_is_root(const struct sandbox *sandbox)
{
    return sandbox->ids.count > 0;
}

/* Adds the remedy to an ERROR_MACHINE. */
void sandbox_advise(struct error *err);
