/*
 *     maker                                   PID 1
 *     lease an id, make the cgroups
 *     clone and idmap the mounts
 *     clone ------------------------------->  join the cgroups
 *     map uid 1000 to the leased id ------->  become uid 1000, build the root, pivot
 *                                             give up privilege; Landlock, seccomp
 *     keep descriptors from the inside <----  tie its life to the maker's
 *     return <------------------------------  exec
 */
#include "sandbox/jail.h"

#include <linux/securebits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sandbox/child.h"
#include "sandbox/openings.h"
#include "sandbox/process_list.h"
#include "sandbox/root.h"

static const struct account INMATE = {JAIL_UID, JAIL_UID};

/* What PID 1 works from until it execs. */
struct clone_request {
    const struct jail_plan *plan;
    const struct descriptors *fds;
    struct layout layout;
    struct descriptors cgroups;
    bool in_cgroup;
    int maker;
};

static void clone_request_free(struct clone_request *request)
{
    layout_free(&request->layout);
    descriptors_close(&request->cgroups);
    close_fd(&request->maker);
}

void jail_plan_free(struct jail_plan *plan)
{
    for (size_t i = 0; i < plan->mount_count; i++) {
        free(plan->mounts[i].label);
        free(plan->mounts[i].source);
        free(plan->mounts[i].target);
        strings_free(&plan->mounts[i].pinned);
    }
    for (size_t i = 0; i < plan->file_count; i++) {
        free(plan->files[i].path);
        free(plan->files[i].text);
    }
    for (size_t i = 0; i < plan->watch_count; i++) {
        free(plan->watches[i].folder);
        free(plan->watches[i].note);
    }
    free(plan->mounts);
    free(plan->files);
    free(plan->ports);
    free(plan->watches);
    free(plan->user);
    free(plan->home);
    free(plan->directory);
    strings_free(&plan->hosts);
    strings_free(&plan->argv);
    strings_free(&plan->environment);
    *plan = (struct jail_plan){0};
}

/* The cgroup namespace comes last, because its root is wherever the process then is. */
static int furnish_namespaces(void)
{
    AUTO_CLOSE int any_socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (ioctl(any_socket, SIOCSIFFLAGS, &loopback) < 0 ||
        sethostname(JAIL_HOSTNAME, strlen(JAIL_HOSTNAME)) < 0 || setdomainname("", 0) < 0)
        return -1;
    return unshare(CLONE_NEWCGROUP);
}

static int become_init(const struct jail *jail, struct clone_request *request, struct error *err)
{
    char mapped;
    child_detach();
    if (!request->in_cgroup &&
        confine_to_cgroups(request->cgroups.fds, request->cgroups.count, err) < 0)
        return -1;
    if (packet_receive(request->maker, &mapped, 1, NULL) != 1)
        return error_set(err, "the jail's maker is gone");
    if (furnish_namespaces() < 0) {
        error_system(err, "cannot set up the jail's namespaces");
        return error_as(err, ERROR_MACHINE);
    }

    /* Capabilities survive this, since uid 0 has no meaning in the namespace. */
    struct root root;
    if (privilege_become(INMATE, err) < 0 ||
        root_build(&root, &request->layout, jail->sandbox->landlock, err) < 0)
        return -1;
    int openings = jail_openings_make(request->plan, root.meminfo, err);
    if (openings < 0 || confine(&jail->terms, root.ruleset, err) < 0)
        return -1;
    struct descriptors kept = {{root.proc, root.scratch, openings, root.ruleset},
                               3 + jail->terms.landlock};
    if (child_bind_to_parent(request->maker, &kept, err) < 0)
        return -1;
    return child_exec(request->plan, request->fds, &request->maker, err);
}

/* Changes the effective user alone, and keeps what Linux would otherwise take away with it. */
static int act_as(uid_t uid)
{
    int death_signal = 0, bits = prctl(PR_GET_SECUREBITS);
    prctl(PR_GET_PDEATHSIG, &death_signal);
    if (prctl(PR_SET_SECUREBITS, bits | SECBIT_NO_SETUID_FIXUP) < 0 || seteuid(uid) < 0)
        return -1;
    prctl(PR_SET_PDEATHSIG, death_signal);
    return prctl(PR_SET_SECUREBITS, bits);
}

/* A user namespace belongs to the effective user who made it, and templates must own this one. */
static int clone_init(struct jail *jail, struct clone_request *request, struct error *err)
{
    bool is_root = sandbox_is_root(jail->sandbox);
    if (is_root && act_as(identity_of_templates(jail->sandbox->ids).uid) < 0)
        return error_system(err, "cannot change the effective user");
    jail->pid = child_clone(JAIL_NAMESPACES & ~CLONE_NEWCGROUP, cgroup_unified(jail->cgroup),
                            &request->in_cgroup, &jail->pidfd);
    if (jail->pid == 0)
        return 0;
    if (jail->pid < 0) {
        error_system(err, "cannot create the jail's namespaces");
        if (errno != EAGAIN && errno != ENOMEM && errno != EMFILE)
            error_as(err, ERROR_MACHINE);
    }
    if (is_root && act_as(0) < 0)
        return error_system(err, "cannot change the effective user back");
    return jail->pid < 0 ? -1 : 0;
}

static int launch(struct jail *jail, struct clone_request *request, struct error *err)
{
    int pair[2];
    if (packet_pair(pair) < 0)
        return error_system(err, "cannot create a socket");
    AUTO_CLOSE int child = pair[0];
    request->maker = pair[1];
    if (clone_init(jail, request, err) < 0)
        return -1;
    if (jail->pid == 0) {
        close_fd(&child);
        become_init(jail, request, err);
        child_fail(request->maker, err);
    }
    close_fd(&request->maker);
    if (identity_map(jail->pid, INMATE, jail->account, sandbox_is_root(jail->sandbox), err) < 0)
        return error_as(err, ERROR_MACHINE);
    packet_send(child, "", 1, NULL);

    AUTO(descriptors_close) struct descriptors kept = {0};
    if (child_await(child, &kept, err) < 0)
        return -1;
    int *places[] = {&jail->proc, &jail->scratch, &jail->openings, &jail->ruleset};
    for (size_t i = 0; i < MIN(kept.count, COUNT_OF(places)); i++)
        *places[i] = take_fd(&kept.fds[i]);
    return 0;
}

/* Takes whole processors, from a start that differs between jails so that they spread out. */
static void choose_cpus(cpu_set_t *chosen, double cpus)
{
    cpu_set_t offered;
    if (sched_getaffinity(0, sizeof offered, &offered) < 0)
        return;
    int total = CPU_COUNT(&offered), rank = getpid() % total;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &offered) && rank++ % total < cpus)
            CPU_SET(cpu, chosen);
}

static void set_terms(struct confinement *terms, const struct sandbox *sandbox, struct quota quota)
{
    terms->tasks = sandbox->hierarchy.parents[CONTROLLER_PIDS] ? 0 : quota.pids;
    if (sandbox_best_effort(sandbox) & QUOTA_CPUS)
        choose_cpus(&terms->cpus, quota.cpus);
    terms->landlock = sandbox->landlock > 0;
    terms->filter = sandbox->filter;
}

static int watch_workspace(struct jail *jail, const struct jail_plan *plan, struct error *err)
{
    for (size_t i = 0; plan->quota.disk && i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        if (!mount->is_workspace || !mount->source)
            continue;
        jail->terms.file_size = plan->quota.disk;
        jail->workspace_is_private = !same(mount->source, mount->target);
        jail->workspace =
            layout_view_workspace(jail->sandbox, plan, mount, jail->sandbox->supervisor, err);
        return jail->workspace < 0 ? -1 : 0;
    }
    return 0;
}

struct jail *jail_start(struct sandbox *sandbox, const struct jail_plan *plan,
                        const struct descriptors *fds, struct error *err)
{
    AUTO(clone_request_free) struct clone_request request = {.plan = plan, .fds = fds, .maker = -1};
    struct jail *jail = xcalloc(1, sizeof *jail);
    jail->sandbox = sandbox;
    jail->quota = plan->quota;
    jail->directory = xstrdup(plan->directory ?: "/");
    jail->pidfd = jail->lease = jail->workspace = -1;
    jail->proc = jail->scratch = jail->openings = jail->ruleset = -1;
    set_terms(&jail->terms, sandbox, plan->quota);

    if (identity_lease(sandbox->ids, &jail->account, &jail->lease, err) < 0 ||
        layout_draw(&request.layout, sandbox, plan, jail->account, false, err) < 0 ||
        watch_workspace(jail, plan, err) < 0 ||
        !(jail->cgroup = cgroup_new(&sandbox->hierarchy, &plan->quota, err)) ||
        cgroup_open_members(jail->cgroup, &request.cgroups, err) < 0 ||
        launch(jail, &request, err) < 0) {
        sandbox_advise(err);
        jail_destroy(&jail);
    }
    return jail;
}

int jail_pidfd(const struct jail *jail)
{
    return jail->pidfd;
}

int jail_take_openings(struct jail *jail)
{
    return take_fd(&jail->openings);
}

/* Version 1 has a freezer too, but what it holds cannot die, and so could outlive its maker. */
int jail_freeze(struct jail *jail, bool frozen, struct error *err)
{
    return cgroup_unified(jail->cgroup) < 0 ? process_list_freeze(jail->proc, frozen, err)
                                            : cgroup_freeze(jail->cgroup, frozen, err);
}

/* Linux kills the rest of a PID namespace with its PID 1, and reports that one's end last. */
int jail_destroy(struct jail **jail)
{
    AUTO_FREE struct jail *self = TAKE(*jail);
    if (!self)
        return 0;
    int status = self->pid > 0 ? child_end(self->pid, self->pidfd) : 0;
    int *fds[] = {&self->pidfd,     &self->proc,     &self->scratch, &self->ruleset,
                  &self->workspace, &self->openings, &self->lease};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_fd(fds[i]);
    cgroup_free(&self->cgroup);
    free(self->directory);
    return status;
}
