/* The supervisor's side of sandbox/openings.h: the proxy, /proc/meminfo, and the watch on saves. */
#pragma once

#include "kernelhost/egress/proxy.h"
#include "kernelhost/profile/profile.h"

struct openings;

/* Takes the socket from jail_take_openings, and borrows the profile. */
struct openings *openings_new(struct event_base *loop, int socket, const struct profile *profile,
                              proxy_auditor *audit, void *context);
void openings_free(struct openings **openings);

/* The rest do nothing with NULL. */
void openings_show_memory(struct openings *openings, uint64_t used);

/*
 * What the user should be told since the last call, or NULL: of files saved where they will not
 * be found again, and of connections that failed with no way to say why. The caller frees it.
 */
char *openings_take_notice(struct openings *openings);
