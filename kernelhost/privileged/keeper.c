#include "kernelhost/privileged/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/governance/policy_command.h"
#include "kernelhost/privileged/session_jail.h"
#include "kernelhost/privileged/start_spawner.h"
#include "protocol/zeromq_ports.h"
#include "sandbox/supervisor_account.h"

#define REAP_TIMEOUT_MS 500
#define MAX_POLICY_COMMANDS 32

struct keeper {
    struct session_config config;
    struct session_jail held;
    struct account account;
    int requests, counts;
    int supervisor; /* a pidfd, once it has spoken */
    bool has_heard;
    pid_t policy_commands[MAX_POLICY_COMMANDS];
};

static int start(struct keeper *keeper, struct keeper_report *report, struct descriptors *fds)
{
    const struct error *failure = keeper->config.setup.failure;
    if (!failure)
        return session_jail_start(&keeper->held, report, fds);
    error_record(&report->error, failure->kind, 0, "%s", failure->text);
    return -1;
}

static int carry_out(struct keeper *keeper, struct keeper_report *report, struct descriptors *fds)
{
    struct jail *jail = keeper->held.jail;
    switch (report->request) {
    case KEEPER_START:
    case KEEPER_START_FULL:
        return start(keeper, report, fds);
    case KEEPER_REAP:
        if (jail)
            poll(&(struct pollfd){jail_pidfd(jail), POLLIN, 0}, 1, REAP_TIMEOUT_MS);
        /* fall through */
    case KEEPER_KILL:
        report->status = session_jail_destroy(&keeper->held);
        return 0;
    case KEEPER_FREEZE:
    case KEEPER_THAW:
        return jail ? jail_freeze(jail, report->request == KEEPER_FREEZE, &report->error) : 0;
    case KEEPER_COUNT_DELETED:
        report->deleted = jail ? jail_deleted_bytes(jail) : 0;
        return 0;
    default:
        return error_set(&report->error, "the keeper has no such request");
    }
}

static void answer(struct keeper *keeper, enum keeper_request request)
{
    struct keeper_report report;
    memset(&report, 0, sizeof report); /* the padding too: it goes to a less trusted process */
    report.request = request;
    AUTO(descriptors_close) struct descriptors fds = {0};
    report.failed = carry_out(keeper, &report, &fds) < 0;
    packet_send(keeper->requests, &report, sizeof report, &fds);
}

/* Returns a free place, or NULL. */
static pid_t *reap_policy_commands(struct keeper *keeper, int flags)
{
    pid_t *place = NULL;
    for (pid_t *pid = keeper->policy_commands; pid < keeper->policy_commands + MAX_POLICY_COMMANDS;
         pid++) {
        if (*pid > 0 && waitpid(*pid, NULL, flags) != 0)
            *pid = 0;
        place = *pid > 0 ? place : pid;
    }
    return place;
}

/* Where it cannot start, the supervisor sees the status socket close. */
static void start_policy_command(struct keeper *keeper, const struct descriptors *fds)
{
    pid_t *place = reap_policy_commands(keeper, WNOHANG);
    if (!place || !keeper->config.limits.policy || fds->count != POLICY_DESCRIPTORS ||
        (*place = fork()) != 0)
        return;
    struct error err;
    descriptors_keep_only(fds);
    prctl(PR_SET_NAME, "kh-policy");
    if (privilege_drop(keeper->account, &err) < 0)
        _exit(error_report(&err));
    policy_command_run(&keeper->config.limits, fds);
}

static bool take_request(struct keeper *keeper)
{
    unsigned char request;
    AUTO(descriptors_close) struct descriptors fds = {0};
    if (packet_receive(keeper->requests, &request, 1, &fds) != 1)
        return false;

    /* Its first word comes before it has read anything that could have turned it. */
    if (!keeper->has_heard && fds.count)
        keeper->supervisor = take_fd(&fds.fds[0]);
    keeper->has_heard = true;
    if (request == KEEPER_POLICY)
        start_policy_command(keeper, &fds);
    else if (request == KEEPER_ALIVE)
        reap_policy_commands(keeper, WNOHANG);
    else
        answer(keeper, request);
    return true;
}

static bool take_count(struct keeper *keeper)
{
    struct keeper_count count;
    if (packet_receive(keeper->counts, &count, sizeof count, NULL) != sizeof count)
        return false;
    if (keeper->held.jail)
        count.processes = jail_count_processes(keeper->held.jail, count.careful);
    packet_send(keeper->counts, &count, sizeof count, NULL);
    return true;
}

static void signal_supervisor(const struct keeper *keeper, int signal)
{
    syscall(SYS_pidfd_send_signal, keeper->supervisor, signal, NULL, 0);
}

/* False if it gave up on a silent supervisor. */
static bool serve(struct keeper *keeper)
{
    struct pollfd watched[] = {{keeper->requests, POLLIN, 0}, {keeper->counts, POLLIN, 0}};
    int silences = 0;
    answer(keeper, KEEPER_START);
    for (;;) {
        int ready = TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), SILENCE_MS));
        silences = ready ? 0 : silences + 1;
        if (ready < 0 || (watched[0].revents && !take_request(keeper)) ||
            (watched[1].revents && !take_count(keeper)))
            break;
        if (silences == MAX_SILENCES) {
            log_error(keeper->config.id, "the supervisor has been stuck for %d s, and is killed",
                      MAX_SILENCES * SILENCE_MS / 1000);
            break;
        }
        if (silences == 1)
            log_warning(keeper->config.id, "the supervisor is silent, and is continued");
        if (silences)
            signal_supervisor(keeper, SIGCONT);
    }
    signal_supervisor(keeper, SIGKILL); /* one that is exiting keeps its status */
    session_jail_destroy(&keeper->held);
    reap_policy_commands(keeper, 0);
    return silences < MAX_SILENCES;
}

/* Those of the configuration's descriptors that are the supervisor's alone. */
static struct descriptors supervisor_fds(const struct session_config *config)
{
    struct descriptors set = {{config->owner, config->listener, config->journal, config->workspace,
                               config->snapshots, config->measured},
                              6};
    const struct zeromq_binding *binding = config->setup.binding;
    for (int i = 0; binding && i <= PORT_COUNT; i++)
        descriptors_add(&set, i < PORT_COUNT ? binding->listeners[i] : binding->history_file);
    return set;
}

/* Takes `spawner`. Our own ends never block, so a supervisor that does not read cannot hold us. */
static void hand_over(struct keeper *keeper, int spawner)
{
    int requests[2], counts[2];
    struct error err;
    if (packet_pair(requests) < 0 || packet_pair(counts) < 0) {
        log_error(keeper->config.id, "cannot start a supervisor: %s", strerror(errno));
        _exit(ERROR_FAILED);
    }
    fcntl(keeper->requests = requests[0], F_SETFL, O_NONBLOCK);
    fcntl(keeper->counts = counts[0], F_SETFL, O_NONBLOCK);
    keeper->config.keeper = requests[1];
    keeper->config.counter = counts[1];
    if (session_config_send(spawner, &keeper->config, &err) < 0) {
        log_error(keeper->config.id, "%s", err.text);
        _exit(ERROR_FAILED);
    }
    struct descriptors theirs = supervisor_fds(&keeper->config);
    descriptors_add(&theirs, requests[1]);
    descriptors_add(&theirs, counts[1]);
    descriptors_add(&theirs, spawner);
    descriptors_close(&theirs);
}

void keeper_run(struct session_config config, struct keeper_means means)
{
    struct keeper keeper = {
        config, {&keeper.config, means.sandbox, means.template}, means.account, .supervisor = -1};
    supervisor_account_view(means.sandbox, &keeper.config.workspace, means.map);
    supervisor_account_view(means.sandbox, &keeper.config.snapshots, means.map);
    hand_over(&keeper, means.spawner);
    _exit(serve(&keeper) || keeper.has_heard ? 0 : KEEPER_NO_SUPERVISOR);
}

/* Without one the session still runs, and the magics say that they have nowhere to save. */
static void open_store(struct session_config *config)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    struct error ignored;
    const char *path = config->setup.snapshots;
    if (!path || file_make_folders(AT_FDCWD, path, 0700, &ignored) < 0 ||
        (config->snapshots = open(path, flags)) < 0)
        return;
    config->mounts.snapshots = realpath(path, NULL);
    if (!config->setup.personal && config->mounts.workspace)
        config->workspace = open(config->mounts.workspace, flags);
}

void keeper_run_alone(struct session_config config)
{
    struct descriptors theirs = supervisor_fds(&config);
    descriptors_keep_only(&theirs);
    keeper_detach("kh-keeper");
    struct keeper keeper = {
        config, {&keeper.config, .template = -1}, privilege_account(), .supervisor = -1};

    /* Without an id to lease no jail can start either, and someone must be there to say so. */
    struct error failure;
    struct account account = keeper.account;
    int lease, pair[2];
    if (supervisor_account_lease(&account, &lease, &failure) < 0)
        keeper.config.setup.failure = &failure;
    pid_t supervisor = packet_pair(pair) < 0 ? -1 : start_spawner(pair[1], account, true);
    if (supervisor < 0) {
        error_system(&failure, "cannot start a supervisor");
        _exit(error_report(&failure));
    }
    close(pair[1]);

    struct sandbox **sandbox = &keeper.held.sandbox;
    if (!keeper.config.setup.failure && !(*sandbox = sandbox_open(config.limits.cgroup, &failure)))
        keeper.config.setup.failure = &failure;
    open_store(&keeper.config);
    if (*sandbox) {
        supervisor_account_announce(*sandbox, account);
        supervisor_account_view(*sandbox, &keeper.config.snapshots, NULL);
        supervisor_account_view(*sandbox, &keeper.config.workspace, NULL);
    }
    if (config.mounts.workspace)
        keeper.config.measured = open(config.mounts.workspace, O_PATH | O_CLOEXEC);
    hand_over(&keeper, pair[0]);
    serve(&keeper);
    sandbox_close(sandbox);
    int status = 0;
    keeper_wait(supervisor, "supervisor", 0, &status);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : ERROR_FAILED);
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

bool keeper_wait(pid_t child, const char *role, int flags, int *status)
{
    int found = 0;
    pid_t changed;
    while ((changed = TEMP_FAILURE_RETRY(waitpid(child, &found, flags | WUNTRACED))) > 0 &&
           WIFSTOPPED(found)) {
        log_warning(NULL, "the %s was stopped, and is continued", role);
        kill(child, SIGCONT);
    }
    if (changed > 0)
        *status = found;
    return changed != 0;
}
