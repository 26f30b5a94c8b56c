#include "kernelhost/supervisor/spawner.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/log.h"
#include "kernelhost/supervisor/supervisor.h"
#include "protocol/signing.h"
#include "sandbox/host_confine.h"
#include "sandbox/linux.h"

/* Each is compiled when first needed. */
struct walls {
    struct host_walls *offline, *online;
};

static struct host_walls *walls_for(struct walls *walls, bool online, struct error *err)
{
    struct host_walls **chosen = online ? &walls->online : &walls->offline;
    if (!*chosen)
        *chosen = host_walls_new(online ? HOST_NETWORK | HOST_NAMES : 0, err);
    return *chosen;
}

static int confine_to(struct session_config *config, struct walls *all, struct error *err)
{
    const struct profile *profile = &config->limits;
    bool online =
        profile->allowed_hosts.count || profile->allowed_tcp.count || profile->allow_connections;
    struct host_walls *walls = walls_for(all, online, err);
    if (!walls)
        return -1;
    host_walls_allow(walls, config->workspace, ".",
                     profile->tenant_folder ? GRANT_READ : GRANT_ALL);
    host_walls_allow(walls, config->snapshots, ".", GRANT_ALL);
    host_walls_allow(walls, config->measured, ".", GRANT_READ);
    close_fd(&config->measured);
    return host_walls_enter(walls, err);
}

static _Noreturn void become_supervisor(struct descriptors *fds, struct walls *walls)
{
    close(SPAWNER_SOCKET);
    prctl(PR_SET_NAME, "kh-supervisor");
    struct session_config config;
    struct error err;
    if (session_config_read(fds, &config, &err) < 0)
        _exit(error_report(&err));
    struct descriptors self = {{linux_pidfd_open(getpid())}, 1};
    packet_send(config.keeper, &(unsigned char){KEEPER_ALIVE}, 1, &self);
    descriptors_close(&self);
    if (config.setup.binding || config.limits.allow_connections)
        signing_preload();
    _exit(confine_to(&config, walls, &err) < 0 ? error_report(&err) : supervisor_run(&config));
}

int spawner_main(int argc, char **argv)
{
    struct error err;
    struct walls walls = {0};
    bool once = argc > 3;
    if (argc < 3)
        return ERROR_USAGE;
    prctl(PR_SET_NAME, SPAWNER_NAME);
    signal(SIGCHLD, SIG_IGN);
    struct account account = {strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10)};
    if (privilege_drop(account, &err) < 0 ||
        (!once && (!walls_for(&walls, false, &err) || !walls_for(&walls, true, &err))))
        _exit(error_report(&err));
    for (;;) {
        AUTO(descriptors_close) struct descriptors fds = {0};
        ssize_t size = packet_receive(SPAWNER_SOCKET, &(char){0}, 1, &fds);
        if (size == 0 || (size < 0 && errno != EMSGSIZE))
            _exit(0);
        pid_t child = !fds.count ? -1 : once ? 0 : fork();
        if (child == 0)
            become_supervisor(&fds, &walls);
        if (child < 0)
            log_error(NULL, "cannot start a supervisor: %s", strerror(errno));
    }
}
