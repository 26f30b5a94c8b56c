#include "kernelhost/privileged/orders.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/privileged/keeper.h"
#include "kernelhost/privileged/session_folder.h"
#include "kernelhost/privileged/start_spawner.h"
#include "kernelhost/privileged/template.h"

#define PREPARING_ROOM 4 /* reading data takes several times the memory that holding it does */

struct launcher_state {
    const struct order_means *means;
    struct template **templates;
    struct owner_map map;
    int signals;

    /* We hold both ends, so that what keepers have sent waits for the next spawner. */
    int to_spawner, for_spawner;
    pid_t spawner;

    struct child {
        pid_t pid;
        bool detached;
    } * keepers;
    size_t keeper_count;
};

/* A failure from here on is the session's answer to its first cell. */
static _Noreturn void become_keeper(struct launcher_state *state, const struct session_order *order,
                                    const struct descriptors *fds, int template)
{
    const struct order_means *means = state->means;
    close(means->socket);
    close(state->signals);
    close(state->for_spawner);
    keeper_detach("kh-keeper");

    const struct resolved_profile *resolved = means->profiles[order->resolved];
    struct session_config config = {
        .setup = {.resolved = resolved},
        .limits = *resolved->profile,
        .mounts = {.target = SERVER_WORKSPACE, .datasets = order->datasets},
        .id = order->id.text,
        .disposable = !order->detached,
        .owner = fds->fds[ORDER_OWNER],
        .journal = order->detached ? fds->fds[ORDER_JOURNAL] : -1,
        .listener = order->detached ? fds->fds[ORDER_LISTENER] : -1,
        .workspace = -1,
        .snapshots = -1,
        .measured = -1,
    };
    struct limits limits = limits_of(resolved->profile);
    limits_restrict(&limits, &order->limits);
    if (order->prepares && resolved->profile->prepare) {
        limits.quota.memory *= PREPARING_ROOM;
        config.limits.snapshot_disk *= PREPARING_ROOM;
        limits.timeout = 0;
    }
    limits_apply(&limits, &config.limits);
    config.mounts.quota = limits.quota;

    struct error failure;
    if (session_folder_open(means->root, order, means->account, &config, &failure) < 0) {
        config.setup.failure = &failure;
        config.lacks_folders = true;
    }
    keeper_run(config, (struct keeper_means){means->sandbox, means->account, state->to_spawner,
                                             template, &state->map});
}

static void ensure_spawner(struct launcher_state *state)
{
    if (state->spawner <= 0)
        state->spawner = start_spawner(state->for_spawner, state->means->supervisors, false);
}

static void fill(struct launcher_state *state, const struct session_order *order,
                 const struct descriptors *fds)
{
    ensure_spawner(state);
    struct template *source = state->templates[order->resolved];
    AUTO_CLOSE int template = source ? template_connect(source) : -1;
    pid_t keeper = fork();
    if (keeper == 0)
        become_keeper(state, order, fds, template);
    if (keeper < 0)
        log_error(order->id.text, "cannot start the session: %s", strerror(errno));
    else
        *APPEND(state->keepers, state->keeper_count) = (struct child){keeper, order->detached};
}

static bool is_valid(const struct launcher_state *state, const struct session_order *order,
                     const struct descriptors *fds)
{
    return order->resolved < state->means->count && uuid_valid(order->id.text) &&
           memchr(order->tenant, '\0', sizeof order->tenant) &&
           fds->count == (order->detached ? ORDER_DESCRIPTORS : 1);
}

static bool take_order(struct launcher_state *state)
{
    struct session_order order;
    AUTO(descriptors_close) struct descriptors fds = {0};
    ssize_t size = packet_receive(state->means->socket, &order, sizeof order, &fds);
    if (size == 0 || (size < 0 && errno != EMSGSIZE))
        return false;
    if (size == sizeof order && is_valid(state, &order, &fds))
        fill(state, &order, &fds);
    else
        log_error(NULL, "dropped an order that was not valid, or came at the limit of open files");
    return true;
}

static void reap_keepers(struct launcher_state *state, bool finally)
{
    for (size_t i = state->keeper_count; i-- > 0;) {
        struct child *keeper = &state->keepers[i];
        int status = 0;
        if (keeper_wait(keeper->pid, "keeper", finally && !keeper->detached ? 0 : WNOHANG, &status))
            *keeper = state->keepers[--state->keeper_count];
        if (WIFSIGNALED(status))
            sandbox_sweep(state->means->sandbox);
        else if (WEXITSTATUS(status) == KEEPER_NO_SUPERVISOR && state->spawner > 0)
            kill(state->spawner, SIGKILL);
    }
}

static void check_children(struct launcher_state *state)
{
    reap_keepers(state, false);
    for (size_t i = 0; i < state->means->count; i++)
        if (state->templates[i])
            template_check(state->templates[i]);
    int status = 0;
    if (state->spawner > 0 && keeper_wait(state->spawner, "spawner", WNOHANG, &status))
        state->spawner = 0;
    if (WIFSIGNALED(status)) /* one that failed by itself would do so again at once */
        ensure_spawner(state);
}

static int set_up(struct launcher_state *state)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int pair[2];
    if ((state->signals = signalfd(-1, &children, SFD_CLOEXEC)) < 0 || packet_pair(pair) < 0)
        return -1;
    state->to_spawner = pair[0];
    state->for_spawner = pair[1];
    state->map = supervisor_account_map(state->means->sandbox, state->means->account);
    ensure_spawner(state);
    state->templates = xcalloc(state->means->count, sizeof *state->templates);
    for (size_t i = 0; i < state->means->count; i++)
        state->templates[i] = template_new(state->means->sandbox, state->means->profiles[i]);
    return 0;
}

int orders_serve(const struct order_means *means)
{
    struct launcher_state state = {means};
    if (set_up(&state) < 0)
        return -1;
    struct pollfd watched[] = {{means->socket, POLLIN, 0}, {state.signals, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), SILENCE_MS)) >= 0) {
        *means->patience = MAX_SILENCES;
        struct signalfd_siginfo ended;
        if (watched[1].revents && read(state.signals, &ended, sizeof ended) > 0)
            check_children(&state);
        if (watched[0].revents && !take_order(&state))
            break;
    }
    *means->patience = INT_MAX; /* the keepers have deadlines of their own */
    close(state.to_spawner);
    reap_keepers(&state, true);
    if (state.spawner > 0)
        keeper_wait(state.spawner, "spawner", 0, &(int){0});
    for (size_t i = 0; i < means->count; i++)
        if (state.templates[i])
            template_free(&state.templates[i]);
    return 0;
}
