#include "kernelhost/privileged/session_jail.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/privileged/template.h"

/* Adds the host's ends of the jail's descriptors to `ours`. */
static int build(struct session_jail *self, struct session_mounts mounts, struct descriptors *ours,
                 struct error *err)
{
    int link[2], log[2], orders[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
        return error_system(err, "cannot make the link");
    AUTO_CLOSE int guest_link = link[1];
    descriptors_add(ours, link[0]);
    if (pipe2(log, O_CLOEXEC) < 0)
        return error_system(err, "cannot make the log pipe");
    AUTO_CLOSE int guest_log = log[1];
    descriptors_add(ours, log[0]);
    if (packet_pair(orders) < 0)
        return error_system(err, "cannot make the socket for snapshots");
    AUTO_CLOSE int guest_orders = orders[1];
    descriptors_add(ours, orders[0]);

    bool forked = mounts.forked;
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (plan_jail(self->config->setup.resolved, &mounts, &plan, err) < 0)
        return -1;
    int handoff[2] = {-1, -1};
    if (forked && packet_pair(handoff) < 0)
        return error_system(err, "cannot make a socket for the template");
    AUTO_CLOSE int for_init = handoff[0];
    AUTO_CLOSE int for_engine = handoff[1];
    struct descriptors theirs = {
        {STDIN_FILENO, guest_log, guest_log, guest_link, guest_orders, for_init}, forked ? 6 : 5};
    self->jail = jail_start(self->sandbox, &plan, &theirs, err);
    if (!self->jail)
        return -1;
    return forked ? template_fork(self->template, self->jail, for_engine, err) : 0;
}

int session_jail_destroy(struct session_jail *self)
{
    int status = self->jail ? jail_destroy(&self->jail) : 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int build_warm_or_cold(struct session_jail *self, bool full, struct descriptors *ours,
                              struct error *err)
{
    struct session_mounts mounts = self->config->mounts;
    mounts.full = full;
    mounts.forked = self->template >= 0;
    if (mounts.forked) {
        if (build(self, mounts, ours, err) == 0)
            return 0;
        if (!self->jail)
            return -1;
        log_info(self->config->id, "starting cold: %s", err->text);
        close_fd(&self->template);
        descriptors_close(ours);
        session_jail_destroy(self);
    }
    mounts.forked = false;
    return build(self, mounts, ours, err);
}

int session_jail_start(struct session_jail *self, struct keeper_report *report,
                       struct descriptors *fds)
{
    struct error *err = &report->error;
    session_jail_destroy(self);
    struct descriptors meter = {0};
    if (build_warm_or_cold(self, report->request == KEEPER_START_FULL, fds, err) < 0 ||
        jail_export_meter(self->jail, &report->ticket, &meter, err) < 0) {
        descriptors_close(fds);
        session_jail_destroy(self);
        return -1;
    }
    descriptors_add(fds, jail_take_openings(self->jail));
    for (size_t i = 0; i < meter.count; i++)
        descriptors_add(fds, meter.fds[i]);
    return 0;
}
