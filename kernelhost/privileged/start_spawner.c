#include "kernelhost/privileged/start_spawner.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/packet.h"
#include "base/strings.h"
#include "kernelhost/supervisor/spawner.h"

/* What steers logging, the loader, the resolver and the sanitizers. Tokens and secrets stay here.
 */
static const char *const INHERITED[] = {
    "KERNELHOST_LOG=", "TZ=",           "LD_LIBRARY_PATH=", "LD_PRELOAD=",    "LOCALDOMAIN=",
    "RES_OPTIONS=",    "OPENSSL_CONF=", "ASAN_OPTIONS=",    "UBSAN_OPTIONS=",
};

pid_t start_spawner(int socket, struct account account, bool once)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    struct strings environment = {0};
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < COUNT_OF(INHERITED); i++)
            if (starts_with(*entry, INHERITED[i]))
                strings_add(&environment, *entry);
    char *argv[] = {SPAWNER_NAME, xasprintf("%u", account.uid), xasprintf("%u", account.gid),
                    once ? "once" : NULL, NULL};
    if (dup2(socket, SPAWNER_SOCKET) >= 0 && fcntl(SPAWNER_SOCKET, F_SETFD, 0) == 0 &&
        chdir("/") == 0) {
        descriptors_keep_only(&(struct descriptors){{SPAWNER_SOCKET}, 1});
        execve("/proc/self/exe", argv, environment.items ?: (char *[]){NULL});
    }
    struct error err;
    error_system(&err, "cannot execute kernelhost anew for its supervisors");
    _exit(error_report(&err));
}
