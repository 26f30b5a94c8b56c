/*
 * Plays a supervisor that has been taken over. As each one enters its loop, it tries the plan's
 * probes, a "VERB TARGET" to a line, and logs which got through. Its walls can be left out.
 */
#include "tests/preload/preload.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct plan {
    uint64_t without_walls;
    uint64_t shared_id; /* if not 0, the uid and gid that supervisors get in place of their own */
    char probes[];
} * plan;

__attribute__((constructor)) static void set_up(void)
{
    plan = map_plan();
}

static bool is_supervisor(void)
{
    return strcmp(program_invocation_short_name, "kh-spawner") == 0;
}

long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    struct arguments with = arguments_of(list);
    va_end(list);
    bool is_wall = number == SYS_landlock_restrict_self || (number == SYS_seccomp && with.at[2]);
    return is_wall && is_supervisor() && plan->without_walls ? 0 : real_syscall(number, with);
}

int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    if (is_supervisor() && plan->shared_id)
        real = effective = saved = (uid_t)plan->shared_id;
    return REAL(setresuid)(real, effective, saved);
}

static bool gets_through(const char *verb, const char *target)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", target);
    if (strcmp(verb, "connect") == 0)
        return connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address) == 0;
    if (strcmp(verb, "signal") == 0)
        return kill((pid_t)strtol(target, NULL, 10), 0) == 0;
    int flags = strcmp(verb, "write") == 0 ? O_WRONLY | O_APPEND | O_CREAT : O_RDONLY;
    return open(target, flags, 0600) >= 0;
}

int event_base_dispatch(struct event_base *loop)
{
    char verb[16], target[108];
    int size;
    for (const char *at = plan->probes;
         is_supervisor() && sscanf(at, "%15s %107s%n", verb, target, &size) == 2; at += size)
        dprintf(STDERR_FILENO, "probe %s: %s %s\n", gets_through(verb, target) ? "passed" : "held",
                verb, target);
    return REAL(event_base_dispatch)(loop);
}
