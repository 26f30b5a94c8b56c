#include "kernelhost/privileged/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/privileged/keeper.h"
#include "kernelhost/privileged/session_folder.h"
#include "sandbox/supervisor_account.h"

#define QUEUE_BYTES (4 * MIB)
#define ROOM_TIMEOUT_US 250000
#define REPLACEMENT_PAUSE_US 100000

/* The caller's handle. */
struct launcher {
    struct resolved_profile *const *profiles;
    struct account account;
    int socket, root;
    pid_t warden;
};

/* The warden's one word, after it has set up. */
struct answer {
    bool failed;
    struct error error;
};

static int set_up(struct order_means *means, const char *root, struct error *err)
{
    means->patience = mmap(NULL, sizeof *means->patience, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (means->patience == MAP_FAILED)
        return error_system(err, "cannot start the launcher");
    int lease; /* held for as long as any process that is forked from here */
    if (supervisor_account_lease(&means->supervisors, &lease, err) < 0 ||
        !(means->sandbox = sandbox_open(means->profiles[0]->profile->cgroup, err)))
        return -1;
    supervisor_account_announce(means->sandbox, means->supervisors);
    if (!(means->root = realpath(root, NULL)))
        return error_system(err, "cannot keep sessions in %s", root);
    for (size_t i = 0; i < means->count; i++)
        if (session_folder_make_tenant_root(means->profiles[i]->profile, means->account, err) < 0)
            return -1;
    return 0;
}

/* Whether it ended as it should. One that is stuck may not even die, so it is not waited for. */
static bool watch(pid_t launcher, atomic_int *patience)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int status = -1;
    for (*patience = MAX_SILENCES; !keeper_wait(launcher, "launcher", WNOHANG, &status);) {
        struct timespec silence = {SILENCE_MS / 1000};
        if (sigtimedwait(&children, NULL, &silence) < 0 && errno == EAGAIN && --*patience == 0) {
            log_error(NULL, "the launcher is stuck, and is replaced");
            kill(launcher, SIGKILL);
            return false;
        }
    }
    if (status != 0)
        log_error(NULL, "the launcher died, and is replaced");
    return status == 0;
}

/* Unread orders wait in the socket for the next launcher. */
static void keep_a_launcher(const struct order_means *means)
{
    for (;; usleep(REPLACEMENT_PAUSE_US)) {
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        pid_t launcher = fork();
        if (launcher == 0) {
            keeper_detach("kh-launcher");
            _exit(orders_serve(means) < 0);
        }
        if (launcher > 0 && watch(launcher, means->patience))
            return;
    }
}

static _Noreturn void become_warden(struct order_means means, const char *root)
{
    descriptors_keep_only(&(struct descriptors){{means.socket}, 1});
    keeper_detach("kh-warden");
    struct answer answer = {0};
    answer.failed = set_up(&means, root, &answer.error) < 0;
    packet_send(means.socket, &answer, sizeof answer, NULL);
    if (!answer.failed)
        keep_a_launcher(&means);
    sandbox_close(&means.sandbox);
    _exit(0);
}

static int await_warden(struct launcher *launcher, const char *root, struct error *err)
{
    struct answer answer;
    if (packet_receive(launcher->socket, &answer, sizeof answer, NULL) != sizeof answer)
        return error_set(err, "the process that starts sessions ended as it began");
    if (answer.failed) {
        *err = answer.error;
        return -1;
    }
    setsockopt(launcher->socket, SOL_SOCKET, SO_SNDBUF, &(int){QUEUE_BYTES}, sizeof(int));
    struct timeval timeout = {.tv_usec = ROOM_TIMEOUT_US};
    setsockopt(launcher->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    launcher->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return launcher->root < 0 ? error_system(err, "cannot keep sessions in %s", root) : 0;
}

struct launcher *launcher_start(struct resolved_profile *const *profiles, size_t count,
                                const char *root, struct error *err)
{
    struct account account = privilege_account();
    int pair[2] = {-1, -1};
    pid_t warden = packet_pair(pair) < 0 ? -1 : fork();
    if (warden == 0)
        become_warden((struct order_means){profiles, count, pair[1], account}, root);
    close_fd(&pair[1]);
    if (warden < 0) {
        error_system(err, "cannot start the launcher");
        close_fd(&pair[0]);
        return NULL;
    }
    struct launcher *launcher = xmalloc(sizeof *launcher);
    *launcher = (struct launcher){profiles, account, pair[0], -1, warden};
    if (await_warden(launcher, root, err) < 0)
        launcher_stop(&launcher);
    return launcher;
}

void launcher_stop(struct launcher **variable)
{
    AUTO_FREE struct launcher *launcher = TAKE(*variable);
    if (!launcher)
        return;
    close(launcher->socket);
    close_fd(&launcher->root);
    TEMP_FAILURE_RETRY(waitpid(launcher->warden, NULL, WUNTRACED));
}

bool launcher_alive(const struct launcher *launcher)
{
    return poll(&(struct pollfd){launcher->socket, POLLRDHUP, 0}, 1, 0) <= 0;
}

int launcher_order(struct launcher *launcher, const struct session_order *order, struct error *err)
{
    if (!launcher_alive(launcher))
        return error_set(err, "the process that starts sessions has ended; restart kernelhost");
    int session[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, session) < 0)
        return error_system(err, "cannot order a session");
    AUTO_CLOSE int ours = session[0];
    AUTO(descriptors_close) struct descriptors theirs = {{session[1]}, 1};
    if (session_folder_make(launcher->root, order, launcher->profiles[order->resolved]->profile,
                            launcher->account, &theirs, err) < 0)
        return -1;
    if (packet_send(launcher->socket, order, sizeof *order, &theirs) < 0)
        return error_system(err, errno == EAGAIN ? "too many sessions are waiting to start"
                                                 : "cannot order a session");
    return take_fd(&ours);
}
