#include "sandbox/template_process.h"

#include <linux/securebits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/child.h"
#include "sandbox/root.h"

/* From a user or PID namespace of its own, a fork could not join a jail's. */
#define TEMPLATE_NAMESPACES (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

static int become_template(const struct layout *layout, struct account account, int parent,
                           struct error *err)
{
    struct root root;
    child_detach();
    if (sethostname(JAIL_HOSTNAME, strlen(JAIL_HOSTNAME)) < 0 ||
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_system(err, "cannot set up the template");
    if (privilege_become(account, err) < 0 || root_build(&root, layout, 0, err) < 0 ||
        privilege_drop(account, err) < 0)
        return -1;
    return child_bind_to_parent(parent, NULL, err);
}

int warm_start(struct sandbox *sandbox, const struct jail_plan *plan, const struct descriptors *fds,
               struct warm_process *process, struct error *err)
{
    for (size_t i = 0; i < plan->mount_count; i++)
        if (plan->mounts[i].source && plan->mounts[i].writable)
            return error_set(err, "a template may not write to %s", plan->mounts[i].source);

    struct account account = identity_of_templates(sandbox->ids);
    AUTO(layout_free) struct layout layout = {0};
    int pair[2];
    if (layout_draw(&layout, sandbox, plan, account, true, err) < 0)
        return -1;
    if (packet_pair(pair) < 0)
        return error_system(err, "cannot create a socket");
    AUTO_CLOSE int child = pair[0];
    AUTO_CLOSE int parent = pair[1];

    bool placed;
    process->pid = child_clone(TEMPLATE_NAMESPACES, -1, &placed, &process->pidfd);
    if (process->pid < 0)
        return error_system(err, "cannot create the template's namespaces");
    if (process->pid == 0) {
        close_fd(&child);
        if (become_template(&layout, account, parent, err) == 0)
            child_exec(plan, fds, &parent, err);
        child_fail(parent, err);
    }
    close_fd(&parent);
    if (child_await(child, NULL, err) == 0)
        return 0;
    warm_stop(process);
    return -1;
}

int warm_stop(struct warm_process *process)
{
    if (process->pid <= 0)
        return 0;
    kill(-process->pid, SIGKILL); /* its forks leave the group as they join a jail */
    int status = child_end(process->pid, process->pidfd);
    close_fd(&process->pidfd);
    process->pid = 0;
    return status;
}

static int add_copy(struct descriptors *fds, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        descriptors_add(fds, copy);
    return copy;
}

int warm_export_entry(const struct jail *jail, struct descriptors *fds, struct error *err)
{
    AUTO_CLOSE int terms = memfd_create("terms", MFD_CLOEXEC);
    if (terms < 0 ||
        file_write_fd(terms, (struct bytes){(const char *)&jail->terms, sizeof jail->terms}) < 0 ||
        file_write_fd(terms, bytes_of(jail->directory)) < 0 || add_copy(fds, terms) < 0 ||
        add_copy(fds, jail->pidfd) < 0 ||
        (jail->terms.landlock && add_copy(fds, jail->ruleset) < 0))
        return error_system(err, "cannot describe the jail to its template");
    return cgroup_open_members(jail->cgroup, fds, err);
}
