/*
 * A template: one Python per profile that has imported the profile's modules, never runs a user's
 * code, and forks an engine into each new jail.
 */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

struct template;

/* In the launcher. Starts nothing yet. NULL if the resolved profile's engine cannot be forked. */
struct template *template_new(struct sandbox *sandbox, const struct resolved_profile *resolved);
void template_free(struct template **template);

/*
 * In the launcher, before each keeper is forked: starts the template, or replaces one that died or
 * whose environment changed, without waiting for its imports. Returns a socket for that keeper,
 * which the caller owns, or -1 where the profile must start cold.
 */
int template_connect(struct template *template);

/* In the launcher, when a child has died or stopped: ends a template that can serve no more. */
void template_check(struct template *template);

/*
 * In a keeper: has an engine forked into a jail that was planned with `forked`, waiting a while for
 * the template's imports if need be. `handoff` is the other end of the packet socket that init has
 * as descriptor 4, and stays the caller's. After a failure the keeper logs it, destroys that jail
 * and starts cold. The socket serves again for a restart.
 */
int template_fork(int socket, const struct jail *jail, int handoff, struct error *err);
