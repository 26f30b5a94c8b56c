/*
 * The keeper: a session's privileged process, and its supervisor's parent.
 *
 *     keeper -+- supervisor     unprivileged; reads the link and the clients
 *             `- init           PID 1 of the jail
 *
 * It builds and removes jails on a few fixed requests and reads nothing else. When the supervisor
 * is gone, for whatever reason, it removes the jail and exits.
 */
#pragma once

#include "kernelhost/session/config.h"

/*
 * Runs in a new child. Without a sandbox it opens its own, and closes every descriptor that the
 * configuration does not name. Exits with the supervisor's status.
 */
_Noreturn void keeper_run(const struct session_config *config, struct sandbox *sandbox);

/*
 * For a new background process: takes a name for ps, and leaves the terminal's and the client's
 * signals, standard input and standard output to the process that the user started.
 */
void keeper_detach(const char *name);
