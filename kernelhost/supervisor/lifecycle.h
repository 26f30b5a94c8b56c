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

void life_set_up(struct supervisor *s);

/* For a request that needs the kernel: whether it can be sent now. If not, that is seen to. */
bool life_wake(struct supervisor *s);

/* The session is in use from now on: its idle and lifetime clocks run. */
void life_claim(struct supervisor *s);
void life_set_lifetime(struct supervisor *s, double from_now);
void life_touch(struct supervisor *s);

void life_restart(struct supervisor *s);
void life_freeze(struct supervisor *s, bool frozen);

/* Ends the kernel because of a limit; it may survive by its rescue point. */
void life_kill(struct supervisor *s, const struct ending *ending);

/* Ends the session. */
void life_exit(struct supervisor *s, enum cause cause);

/* From the jail. */
void life_ready(struct supervisor *s);
void life_restored(struct supervisor *s, int status, enum state state);
void life_link_closed(struct supervisor *s, const struct error *err);
