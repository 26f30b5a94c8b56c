#include "kernelhost/privileged/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/privileged/template.h"
#include "kernelhost/session/keeper_protocol.h"
#include "kernelhost/supervisor/supervisor.h"
#include "protocol/zeromq_ports.h"

#define REAP_TIMEOUT_MS 500

struct keeper {
    const struct session_config *config;
    struct sandbox *sandbox;
    struct jail *jail;
    int template;
};

/* Adds the host's ends of the jail's descriptors to `ours`. */
static int build(struct keeper *keeper, bool forked, struct descriptors *ours, struct error *err)
{
    int link[2], log[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
        return error_system(err, "cannot make the link");
    AUTO_CLOSE int guest_link = link[1];
    descriptors_add(ours, link[0]);
    if (pipe2(log, O_CLOEXEC) < 0)
        return error_system(err, "cannot make the log pipe");
    AUTO_CLOSE int guest_log = log[1];
    descriptors_add(ours, log[0]);

    struct session_mounts mounts = keeper->config->mounts;
    mounts.forked = forked;
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (plan_jail(keeper->config->setup.resolved, &mounts, &plan, err) < 0)
        return -1;
    int handoff[2] = {-1, -1};
    if (forked && packet_pair(handoff) < 0)
        return error_system(err, "cannot make a socket for the template");
    AUTO_CLOSE int for_init = handoff[0];
    AUTO_CLOSE int for_engine = handoff[1];
    struct descriptors theirs = {{STDIN_FILENO, guest_log, guest_log, guest_link, for_init},
                                 forked ? 5 : 4};
    keeper->jail = jail_start(keeper->sandbox, &plan, &theirs, err);
    if (!keeper->jail)
        return -1;
    return forked ? template_fork(keeper->template, keeper->jail, for_engine, err) : 0;
}

static int destroy(struct keeper *keeper)
{
    int status = keeper->jail ? jail_destroy(&keeper->jail) : 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int build_warm_or_cold(struct keeper *keeper, struct descriptors *ours, struct error *err)
{
    if (keeper->template >= 0) {
        if (build(keeper, true, ours, err) == 0)
            return 0;
        if (!keeper->jail)
            return -1;
        log_info(keeper->config->id, "starting cold: %s", err->text);
        close_fd(&keeper->template);
        descriptors_close(ours);
        destroy(keeper);
    }
    return build(keeper, false, ours, err);
}

static int start(struct keeper *keeper, struct keeper_report *report, struct descriptors *fds)
{
    struct error *err = &report->error;
    const struct session_config *config = keeper->config;
    if (config->setup.failure) {
        *err = *config->setup.failure;
        return -1;
    }
    destroy(keeper);
    if (!keeper->sandbox && !(keeper->sandbox = sandbox_open(config->limits.cgroup, err)))
        return -1;
    struct descriptors meter = {0};
    if (build_warm_or_cold(keeper, fds, err) < 0 ||
        jail_export_meter(keeper->jail, &report->ticket, &meter, err) < 0) {
        descriptors_close(fds);
        destroy(keeper);
        return -1;
    }
    descriptors_add(fds, jail_take_openings(keeper->jail));
    for (size_t i = 0; i < meter.count; i++)
        descriptors_add(fds, meter.fds[i]);
    return 0;
}

static int obey(struct keeper *keeper, struct keeper_report *report, struct descriptors *fds)
{
    switch (report->request) {
    case KEEPER_START:
        return start(keeper, report, fds);
    case KEEPER_REAP:
        if (keeper->jail)
            poll(&(struct pollfd){jail_pidfd(keeper->jail), POLLIN, 0}, 1, REAP_TIMEOUT_MS);
        /* fall through */
    case KEEPER_KILL:
        report->status = destroy(keeper);
        return 0;
    case KEEPER_FREEZE:
    case KEEPER_THAW:
        return keeper->jail
                   ? jail_freeze(keeper->jail, report->request == KEEPER_FREEZE, &report->error)
                   : 0;
    }
    return error_set(&report->error, "the keeper has no such request");
}

static void serve(struct keeper *keeper, int socket)
{
    unsigned char request = KEEPER_START;
    do {
        struct keeper_report report;
        memset(&report, 0, sizeof report); /* the padding too: it goes to a less trusted process */
        report.request = request;
        AUTO(descriptors_close) struct descriptors fds = {0};
        report.failed = obey(keeper, &report, &fds) < 0;
        packet_send(socket, &report, sizeof report, &fds);
    } while (packet_receive(socket, &request, 1, NULL) == 1);
    destroy(keeper);
}

void keeper_detach(const char *name)
{
    sigset_t none;
    sigemptyset(&none);
    setsid();
    prctl(PR_SET_NAME, name);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
}

/* Those of the configuration's descriptors that are the supervisor's alone. */
static struct descriptors supervisor_fds(const struct session_config *config)
{
    struct descriptors set = {{config->owner, config->listener, config->journal, config->snapshots},
                              4};
    for (int i = 0; config->setup.binding && i < PORT_COUNT; i++)
        descriptors_add(&set, config->setup.binding->listeners[i]);
    return set;
}

static _Noreturn void become_supervisor(const struct session_config *config, int socket)
{
    struct descriptors keep = supervisor_fds(config);
    descriptors_add(&keep, config->workspace);
    descriptors_add(&keep, socket);
    descriptors_keep_only(&keep);
    prctl(PR_SET_NAME, "kh-supervisor");
    struct error err;
    _exit(privilege_drop(config->account, &err) < 0 ? error_report(&err)
                                                    : supervisor_run(config, socket));
}

void keeper_run(const struct session_config *config, struct sandbox *sandbox)
{
    struct descriptors theirs = supervisor_fds(config);
    if (!sandbox)
        descriptors_keep_only(&theirs);
    keeper_detach("kh-keeper");

    int pair[2];
    pid_t supervisor = packet_pair(pair) < 0 ? -1 : fork();
    if (supervisor < 0) {
        log_error(config->id, "cannot start a supervisor: %s", strerror(errno));
        _exit(ERROR_FAILED);
    }
    if (supervisor == 0)
        become_supervisor(config, pair[1]);
    descriptors_add(&theirs, pair[1]);
    descriptors_close(&theirs);

    struct keeper keeper = {config, sandbox, NULL, config->template};
    serve(&keeper, pair[0]);
    if (!sandbox && keeper.sandbox)
        sandbox_close(&keeper.sandbox);
    close(pair[0]);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(supervisor, &status, 0));
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : ERROR_FAILED);
}
