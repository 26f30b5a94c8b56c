#include "kernelhost/privileged/single_session.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/digest.h"
#include "kernelhost/privileged/keeper.h"
#include "kernelhost/profile/workspace.h"

/* One for each folder and interpreter, since an image is of use only with the packages it names. */
static char *personal_store(const struct session_setup *setup)
{
    if (setup->snapshots || !setup->workspace || !setup->resolved ||
        setup->resolved->engine != ENGINE_PYTHON)
        return NULL;
    AUTO_FREE char *folder = workspace_kept_folder("snapshots", setup->workspace);
    struct digest interpreter = digest_of(bytes_of(setup->resolved->argv.items[0]));
    return xasprintf("%s/%.12s", folder, digest_hex(&interpreter));
}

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
    AUTO_FREE char *personal = personal_store(setup);
    if (personal) {
        config.setup.snapshots = personal;
        config.setup.personal = true;
    }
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
