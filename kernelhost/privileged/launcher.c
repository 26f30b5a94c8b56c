#include "kernelhost/privileged/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelhost/privileged/keeper.h"
#include "kernelhost/privileged/session_folder.h"
#include "kernelhost/privileged/template.h"

/* The caller's handle. */
struct launcher {
    int socket;
    pid_t pid;
};

/* An order comes with the session's end of its socket, and a socket for this answer. */
enum {
    ORDER_OWNER,
    ORDER_ANSWER,
    ORDER_FDS
};

struct answer {
    bool failed;
    struct error error;
};

struct child {
    pid_t pid;
    bool detached;
};

/* The launcher process's own state. */
struct launcher_state {
    struct resolved_profile *const *profiles;
    struct template **templates;
    size_t count;
    struct account account;
    struct sandbox *sandbox;
    char *root_path;
    int root, socket, signals;
    struct child *keepers;
    size_t keeper_count;
};

#define LOWERED(limit, wanted)                                                                     \
    ((wanted) > 0 && ((limit) == 0 || (wanted) < (limit)) ? (wanted) : (limit))

static struct profile lowered(struct profile limits, const struct session_order *order)
{
    limits.quota.memory = LOWERED(limits.quota.memory, order->quota.memory);
    limits.quota.cpus = LOWERED(limits.quota.cpus, order->quota.cpus);
    limits.quota.pids = LOWERED(limits.quota.pids, order->quota.pids);
    limits.quota.disk = LOWERED(limits.quota.disk, order->quota.disk);
    limits.max_output = LOWERED(limits.max_output, order->max_output);
    limits.timeout = LOWERED(limits.timeout, order->timeout);
    limits.idle_timeout = LOWERED(limits.idle_timeout, order->idle_timeout);
    limits.lifetime = LOWERED(limits.lifetime, order->lifetime);
    return limits;
}

static _Noreturn void become_keeper(struct launcher_state *state, const struct session_order *order,
                                    const struct descriptors *fds,
                                    const struct session_folder *folder, int template)
{
    close(state->socket);
    close(state->signals);
    close(state->root);
    close(fds->fds[ORDER_ANSWER]);

    /* The sandbox follows no link on the way to a writable mount. */
    char *workspace = xasprintf("%s/%s/" SESSION_WORKSPACE, state->root_path, order->id.text);
    const struct resolved_profile *resolved = state->profiles[order->resolved];
    struct profile limits = lowered(*resolved->profile, order);
    struct session_config config = {
        .setup = {.resolved = resolved},
        .limits = limits,
        .mounts = {workspace, SERVER_WORKSPACE, limits.quota, order->datasets},
        .account = state->account,
        .id = order->id.text,
        .disposable = !order->detached,
        .owner = fds->fds[ORDER_OWNER],
        .listener = folder->listener,
        .journal = folder->journal,
        .workspace = folder->workspace,
        .snapshots = folder->snapshots,
        .template = template,
    };
    keeper_run(&config, state->sandbox);
}

static int fill(struct launcher_state *state, const struct session_order *order,
                const struct descriptors *fds, struct error *err)
{
    if (order->resolved >= state->count || !uuid_valid(order->id.text))
        return error_set(err, "the order for a session is not valid");
    struct template *source = state->templates[order->resolved];
    AUTO_CLOSE int template = source ? template_connect(source) : -1;
    AUTO(session_folder_close) struct session_folder folder;
    if (session_folder_open(state->root, order->id.text, order->detached, state->account, &folder,
                            err) < 0)
        return -1;
    pid_t keeper = fork();
    if (keeper < 0)
        return error_system(err, "cannot start a session");
    if (keeper == 0)
        become_keeper(state, order, fds, &folder, template);
    *APPEND(state->keepers, state->keeper_count) = (struct child){keeper, order->detached};
    return 0;
}

static bool take_order(struct launcher_state *state)
{
    struct session_order order;
    AUTO(descriptors_close) struct descriptors fds = {0};
    ssize_t size = packet_receive(state->socket, &order, sizeof order, &fds);
    if (size == sizeof order && fds.count == ORDER_FDS) {
        struct answer answer = {0};
        answer.failed = fill(state, &order, &fds, &answer.error) < 0;
        packet_send(fds.fds[ORDER_ANSWER], &answer, sizeof answer, NULL);
    }
    return size > 0 || (size < 0 && errno == EMSGSIZE);
}

/* Keepers only: a template is waited for by its own module. */
static void reap(struct launcher_state *state, bool finally)
{
    for (size_t i = state->keeper_count; i-- > 0;) {
        struct child *keeper = &state->keepers[i];
        int status = 0;
        if (waitpid(keeper->pid, &status, finally && !keeper->detached ? 0 : WNOHANG) != 0)
            *keeper = state->keepers[--state->keeper_count];
        if (WIFSIGNALED(status))
            sandbox_sweep(state->sandbox);
    }
}

static void work(struct launcher_state *state)
{
    struct pollfd watched[] = {{state->socket, POLLIN, 0}, {state->signals, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) > 0) {
        struct signalfd_siginfo ended;
        if (watched[1].revents && read(state->signals, &ended, sizeof ended) > 0)
            reap(state, false);
        if (watched[0].revents && !take_order(state))
            break;
    }
    reap(state, true);
    for (size_t i = 0; i < state->count; i++)
        if (state->templates[i])
            template_free(&state->templates[i]);
    sandbox_close(&state->sandbox);
}

static int set_up(struct launcher_state *state, const char *root, struct error *err)
{
    descriptors_keep_only(&(struct descriptors){{state->socket}, 1});
    keeper_detach("kh-launcher");
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    state->signals = signalfd(-1, &children, SFD_CLOEXEC);

    state->account = privilege_account();
    if (!(state->sandbox = sandbox_open(state->profiles[0]->profile->cgroup, err)))
        return -1;
    state->root_path = realpath(root, NULL);
    state->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!state->root_path || state->root < 0 || state->signals < 0)
        return error_system(err, "cannot keep sessions in %s", root);
    state->templates = xcalloc(state->count, sizeof *state->templates);
    for (size_t i = 0; i < state->count; i++)
        state->templates[i] = template_new(state->sandbox, state->profiles[i]);
    return 0;
}

static _Noreturn void become_launcher(struct launcher_state *state, const char *root)
{
    struct answer answer = {0};
    answer.failed = set_up(state, root, &answer.error) < 0;
    packet_send(state->socket, &answer, sizeof answer, NULL);
    if (!answer.failed)
        work(state);
    _exit(0);
}

static int hear(int socket, struct error *err)
{
    struct answer answer;
    if (packet_receive(socket, &answer, sizeof answer, NULL) != sizeof answer)
        return error_set(err, "the process that starts sessions has ended; restart kernelhost");
    if (answer.failed)
        *err = answer.error;
    return answer.failed ? -1 : 0;
}

struct launcher *launcher_start(struct resolved_profile *const *profiles, size_t count,
                                const char *root, struct error *err)
{
    int pair[2] = {-1, -1};
    pid_t pid = packet_pair(pair) < 0 ? -1 : fork();
    if (pid == 0)
        become_launcher(
            &(struct launcher_state){.profiles = profiles, .count = count, .socket = pair[1]},
            root);
    close_fd(&pair[1]);
    if (pid < 0) {
        error_system(err, "cannot start the launcher");
        close_fd(&pair[0]);
        return NULL;
    }
    struct launcher *launcher = xmalloc(sizeof *launcher);
    *launcher = (struct launcher){pair[0], pid};
    if (hear(launcher->socket, err) < 0)
        launcher_stop(&launcher);
    return launcher;
}

void launcher_stop(struct launcher **variable)
{
    AUTO_FREE struct launcher *launcher = TAKE(*variable);
    if (!launcher)
        return;
    close(launcher->socket);
    TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
}

bool launcher_alive(const struct launcher *launcher)
{
    return poll(&(struct pollfd){launcher->socket, POLLRDHUP, 0}, 1, 0) <= 0;
}

int launcher_order(struct launcher *launcher, const struct session_order *order, struct error *err)
{
    /* A socket for each answer lets any number of threads and processes order at once. */
    int session[2] = {-1, -1}, answer[2] = {-1, -1};
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, session) == 0 &&
                packet_pair(answer) == 0;
    AUTO_CLOSE int ours = session[0];
    AUTO_CLOSE int answers = answer[0];
    struct descriptors theirs = {{session[1], answer[1]}, ORDER_FDS};
    bool sent = made && packet_send(launcher->socket, order, sizeof *order, &theirs) == 0;
    descriptors_close(&theirs);
    if (!sent && (!made || launcher_alive(launcher)))
        return error_system(err, "cannot order a session");
    return hear(answers, err) < 0 ? -1 : take_fd(&ours);
}
