/* --idle-timeout and --lifetime. Neither runs until the session is claimed. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

void expiry_set_up(struct supervisor *s);

/* The session is in use from now on. */
void expiry_claim(struct supervisor *s);

/* Within the session's own limit. */
void expiry_set_lifetime(struct supervisor *s, double from_now);

/* Counts as activity. */
void expiry_touch(struct supervisor *s);

/* The kernel has expired; the next one gets new clocks. */
void expiry_reset(struct supervisor *s);
