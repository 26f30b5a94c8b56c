/* Programs that the host runs in the jail beside the engine: guest_command and its kin. */
#pragma once

#include <sys/types.h>

#include "guest/init/host.h"

#define COMMANDS_MAX 32

/* Starts zeroed, but for `host`. */
struct commands {
    struct host *host;
    struct command *running[COMMANDS_MAX];
};

/* Answers any guest_* message. */
void commands_handle(struct commands *all, struct message *request);

/* False if the child was no command. `status` is as process_status gives it. */
bool commands_reaped(struct commands *all, pid_t pid, int status);

void commands_pause(struct commands *all, bool paused);
