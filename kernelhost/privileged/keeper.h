/*
 * The keeper: a session's privileged process, and the parent of its jail's init.
 *
 * It has the supervisor started, and then does for it the few things that it may not: see
 * kernelhost/session/keeper_protocol.h. It reads nothing else. When the supervisor is gone or
 * stuck, for whatever reason, it removes the jail and exits.
 */
#pragma once

#include "kernelhost/session/config.h"
#include "kernelhost/session/keeper_protocol.h"
#include "sandbox/supervisor_account.h"

/* Silence is counted in waits and not by the clock, so a paused machine condemns nobody. */
#define SILENCE_MS ((int)(KEEPER_PULSE * 1000) + 1000)
#define MAX_SILENCES 5

#define KEEPER_NO_SUPERVISOR 75 /* an exit status: it waited in vain for the spawner */

/* What a launcher shares among its keepers. */
struct keeper_means {
    struct sandbox *sandbox;
    struct account account;      /* for the policy command */
    int spawner;                 /* a socket */
    int template;                /* a socket, or -1 */
    const struct owner_map *map; /* for the account's folders */
};

/* Both run in a new child, and take the configuration's descriptors. */
_Noreturn void keeper_run(struct session_config config, struct keeper_means means);

/* Provides the means itself, closes all other descriptors, and exits as the supervisor did. */
_Noreturn void keeper_run_alone(struct session_config config);

/*
 * For a new background process: takes a name for ps, and leaves the terminal's and the client's
 * signals, standard input and standard output to the process that the user started.
 */
void keeper_detach(const char *name);

/* As waitpid, but a child that was stopped is continued. Returns whether it has ended. */
bool keeper_wait(pid_t child, const char *role, int flags, int *status);
