#include "kernelhost/governance/policy_command.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "sandbox/linux.h"

static void copy_environment(const struct profile *profile, struct strings *copy)
{
    for (char **entry = environ; *entry; entry++)
        if (!strings_contain(&profile->secrets, *entry) &&
            !starts_with(*entry, "KERNELHOST_TOKEN="))
            strings_add(copy, *entry);
}

/* Returns an error number, as posix_spawn does. */
static int spawn(const struct profile *profile, int input, int output, pid_t *child)
{
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    /* The current folder may be the workspace, where a cell could plant a module. */
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    AUTO_STRINGS struct strings environment = {0};
    copy_environment(profile, &environment);
    char *argv[] = {"sh", "-c", profile->policy, NULL}, *empty[] = {NULL};
    return posix_spawn(child, "/bin/sh", &actions, &attributes, argv,
                       environment.count ? environment.items : empty);
}

void policy_command_run(const struct profile *profile, const struct descriptors *fds)
{
    pid_t command;
    int status = -spawn(profile, fds->fds[POLICY_QUESTION], fds->fds[POLICY_ANSWER], &command);
    if (status == 0) {
        struct pollfd ends[] = {{linux_pidfd_open(command), POLLIN, 0},
                                {fds->fds[POLICY_STATUS], POLLIN, 0}};
        TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1));
        kill(-command, SIGKILL); /* unreaped, so the group is still its own */
        TEMP_FAILURE_RETRY(waitpid(command, &status, 0));
    }
    packet_send(fds->fds[POLICY_STATUS], &status, sizeof status, NULL);
    _exit(0);
}
