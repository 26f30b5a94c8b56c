#include "kernelhost/privileged/single_session.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelhost/privileged/keeper.h"

int session_start(const struct session_setup *setup, struct session *session, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(err, "cannot start a session");
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];

    struct session_config config = {
        .setup = *setup,
        .limits = setup->resolved ? *setup->resolved->profile : (struct profile){0},
        .owner = theirs,
        .listener = -1,
        .journal = setup->journal > 0 ? setup->journal : -1,
        .workspace = -1,
        .snapshots = -1,
        .measured = -1,
    };
    config.mounts = (struct session_mounts){
        .workspace = setup->workspace,
        .target = setup->workspace ? setup->workspace : SERVER_WORKSPACE,
        .quota = config.limits.quota,
        .datasets = UINT64_MAX,
    };
    session->keeper = fork();
    if (session->keeper < 0)
        return error_system(err, "cannot start a session");
    if (session->keeper == 0)
        keeper_run_alone(config);
    session->socket = take_fd(&ours);
    return 0;
}

int session_wait(const struct session *session)
{
    int status = 0;
    keeper_wait(session->keeper, "keeper", 0, &status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : ERROR_FAILED;
}
