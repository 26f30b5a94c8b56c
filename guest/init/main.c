/* PID 1 of every jail. docs/internals/session-protocol.md describes its arguments and descriptors.
 */
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/init/process.h"
#include "guest/init/relay.h"

#define BRIDGE "/run/kernelhost/bridge"

/* The bridge holds the link, so init has only orphans to reap until the bridge ends. */
static int run_bridge(char **argv, struct error *err)
{
    argv[0] = BRIDGE;
    struct process_plan plan = {.argv = argv, .fds = {{0, 1, 2, HOST_LINK}, 4}};
    pid_t bridge = process_start(&plan, err);
    if (bridge < 0)
        return -1;
    close(HOST_LINK);
    for (;;) {
        int status;
        pid_t ended = wait(&status);
        if (ended == bridge)
            return process_status(status);
        if (ended < 0 && errno != EINTR)
            return error_system(err, "cannot wait for the bridge");
    }
}

int main(int argc, char **argv)
{
    /* Cells run under init's uid, and could otherwise read its memory and take its descriptors. */
    prctl(PR_SET_DUMPABLE, 0);

    struct error err;
    int status;
    if (argc >= 4 && same(argv[1], "bridge"))
        status = run_bridge(argv + 1, &err);
    else if (argc == 3 && same(argv[1], "python"))
        status = relay_run(argv[2], &err);
    else if (argc == 2 && same(argv[1], "forked"))
        status = relay_run(NULL, &err);
    else
        status = error_usage(&err, "init is a jail's first process, not a command");
    /* The jail ends here, so nothing is torn down. */
    _exit(status < 0 ? error_report(&err) : status);
}
