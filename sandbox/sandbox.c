#include <sched.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/landlock.h"
#include "sandbox/layout.h"
#include "sandbox/proc_files.h"

/* With no other id to hand out, the jail would be the machine's root under another name. */
static bool is_root_outside_too(void)
{
    struct setting map;
    char *outside;
    setting_read(AT_FDCWD, "/proc/self/uid_map", &map);
    return geteuid() == 0 && strtoul(map.text, &outside, 10) == 0 &&
           strtoul(outside, NULL, 10) == 0;
}

/* Cloning a mount takes privilege over the mount namespace that it is in. */
static int enter_own_namespaces(struct account self, struct error *err)
{
    if (is_root_outside_too())
        return error_set(err, "this is root with too few user ids to give each session its own");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return error_system(err, "cannot create a user namespace");
    return identity_map(0, self, self, false, err);
}

struct sandbox *sandbox_open(const char *cgroup, struct error *err)
{
    AUTO(sandbox_close) struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    sandbox->ids = identity_range();
    sandbox->supervisor = privilege_account();
    sandbox->landlock = landlock_abi();
    layout_find_system(&sandbox->system_paths);
    if (hierarchy_find(&sandbox->hierarchy, cgroup, err) < 0)
        return NULL;
    sandbox_sweep(sandbox);
    if (filter_compile(&sandbox->filter, sandbox_best_effort(sandbox) & QUOTA_CPUS, err) < 0 ||
        (!sandbox_is_root(sandbox) && enter_own_namespaces(sandbox->supervisor, err) < 0)) {
        error_as(err, ERROR_MACHINE);
        sandbox_advise(err);
        return NULL;
    }
    return TAKE(sandbox);
}

void sandbox_close(struct sandbox **sandbox)
{
    AUTO_FREE struct sandbox *self = TAKE(*sandbox);
    if (!self)
        return;
    hierarchy_free(&self->hierarchy);
    strings_free(&self->system_paths);
}

void sandbox_sweep(const struct sandbox *sandbox)
{
    cgroup_sweep(&sandbox->hierarchy);
}

struct sandbox_facts sandbox_describe(const struct sandbox *sandbox)
{
    char *const *parents = sandbox->hierarchy.parents;
    return (struct sandbox_facts){
        .own_users = sandbox_is_root(sandbox),
        .cgroup_version = sandbox->hierarchy.version,
        .cgroups = (parents[CONTROLLER_MEMORY] ? QUOTA_MEMORY : 0) |
                   (parents[CONTROLLER_CPU] ? QUOTA_CPUS : 0) |
                   (parents[CONTROLLER_PIDS] ? QUOTA_PIDS : 0),
        .landlock = sandbox->landlock,
    };
}

/* Without a cgroup, RLIMIT_NPROC still counts a jail's tasks exactly. */
unsigned sandbox_best_effort(const struct sandbox *sandbox)
{
    return (QUOTA_MEMORY | QUOTA_CPUS) & ~sandbox_describe(sandbox).cgroups;
}

void sandbox_advise(struct error *err)
{
    struct error cause = *err;
    if (cause.kind != ERROR_MACHINE)
        return;
    error_record(err, ERROR_MACHINE, 0, "%s" SANDBOX_ADVICE, cause.text);
    err->number = cause.number;
}
