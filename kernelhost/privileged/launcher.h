/*
 * The launcher: a single-threaded process that keeps the privilege its caller gives up, and starts
 * templates and keepers for it. It takes fixed-size orders, which can only choose among and lower
 * what it was given at its start. It ends when its caller does.
 *
 *     the caller -- warden -- launcher -+- template         one for each profile
 *                                       +- keeper -- init   one for each session
 *                                       `- spawner -- supervisor
 *
 * The warden only waits, and replaces a launcher that has died or is stuck. Under `root`, each
 * session has a folder (kernelhost/session/folder.h), owned by privilege_account().
 */
#pragma once

#include "kernelhost/privileged/orders.h"
#include "kernelhost/session/folder.h"

struct launcher;

/*
 * Forks, so call it before any thread exists and before privilege_drop. `root` is an absolute path
 * to a folder that privilege_account() can write. Fails if this machine cannot build jails. It
 * borrows the profiles, and makes the tenant_folder_root of those that have one.
 */
struct launcher *launcher_start(struct resolved_profile *const *profiles, size_t count,
                                const char *root, struct error *err);

/* Waits for the launcher, which first waits for its sessions that are not detached. */
void launcher_stop(struct launcher **launcher);

/* False once both it and its warden have died. Sessions go on, but no order will succeed. */
bool launcher_alive(const struct launcher *launcher);

/*
 * Returns a socket to the new session's supervisor, without waiting for the launcher. Its folder
 * then exists, and a detached session's socket takes connections. Any thread may order. An id whose
 * session is still running is EADDRINUSE, and EAGAIN means that hundreds of orders lie unread.
 */
int launcher_order(struct launcher *launcher, const struct session_order *order, struct error *err);
