/*
 * The gateway: one process on one loop, put together here from its layers.
 *
 *     http/ ──> access/ ──> a dialect ──> sessions/ ──> a supervisor, or the launcher
 *
 * All that it knows is in the state directory or in a supervisor, so it may be killed at any time.
 */
#pragma once

#include "kernelhost/gateway/sessions/context.h"

/*
 * Forks and then gives up root, so call it while the process has one thread. Both arguments are
 * borrowed until gateway_close.
 */
struct gateway *gateway_open(const struct settings *settings,
                             struct resolved_profile *const *profiles, size_t count,
                             struct error *err);

/* Runs the loop until SIGTERM, SIGINT or gateway_stop, and then until the sessions have ended. */
void gateway_run(struct gateway *gateway);
void gateway_stop(struct gateway *gateway);
void gateway_close(struct gateway **gateway);

/* Where clients reach a gateway that listens. */
const char *gateway_url(const struct gateway *gateway);
