/*
 * A session's life.
 *
 *     STARTING --ready--> RUNNING --stop, restart, rescue--> LEAVING
 *        ^  |                |  ^-----------restored-----------' |
 *        |  '--------------> KILLING <-----exit or timeout-------'
 *        |                     |
 *        '--a request-- DOWN <-'--> the process exits
 */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

void lifecycle_set_up(struct supervisor *s);

/* For a request that needs the kernel: whether it can be sent now. If not, that is seen to. */
bool lifecycle_wake(struct supervisor *s);

/* The session is in use from now on: its idle and lifetime clocks run. */
void lifecycle_claim(struct supervisor *s);
void lifecycle_set_lifetime(struct supervisor *s, double from_now);
void lifecycle_touch(struct supervisor *s);

void lifecycle_restart(struct supervisor *s);
void lifecycle_freeze(struct supervisor *s, bool frozen);

/* Ends the kernel because of a limit; it may survive by its rescue point. */
void lifecycle_kill(struct supervisor *s, const struct stop_reason *reason);

/* Ends the session. */
void lifecycle_exit(struct supervisor *s, enum cause cause);

/* From the jail. */
void lifecycle_ready(struct supervisor *s);
void lifecycle_restored(struct supervisor *s, int status, enum state state);
void lifecycle_link_closed(struct supervisor *s, const struct error *err);
