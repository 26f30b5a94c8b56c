/*
 * Keeps the store in step with the live variables, so that they outlast the jail.
 *
 *     no image --saved while quiet--> CURRENT --a cell, a widget's message--> STALE
 *                                        ^-------------saved again--------------'
 *
 * Which of the two an image is stands in its name, and is on disk before the cell is sent. A new
 * jail loads either before its first request, and says so if it was stale. A session with no store,
 * or a personal one, has no such images, and goes to rest without its variables.
 */
#pragma once

#include "kernelhost/supervisor/snapshot_job.h"

int hibernation_set_up(struct supervisor *s, struct error *err);
void hibernation_close(struct supervisor *s);

/* A request has come. `changes`: it is about to be sent, and could change a variable. */
void hibernation_disturb(struct supervisor *s, bool changes);

/* The variables have just been saved under that name. */
void hibernation_saved(struct supervisor *s, const char *name, const json_t *manifest);

/* Memory is short, and no save may be the reason that the kernel is killed. */
void hibernation_yield(struct supervisor *s);

enum rest_flag {
    REST_ALWAYS = 1 << 0, /* even if the variables cannot be saved */
    REST_WHOLE = 1 << 1,  /* only if every variable can */
    REST_EXIT = 1 << 2,   /* no request may keep the session, or start a new kernel */
};

/* Saves the variables and ends the kernel, or fails at once. `settled` gets NULL or the reason. */
int hibernation_rest(struct supervisor *s, enum cause cause, unsigned flags,
                     void (*settled)(struct supervisor *s, const char *failure), struct error *err);

/* Whether the kernel's exit could add nothing to what is stored. */
bool hibernation_has_all(const struct supervisor *s);

/* The first takes the socket that leads to the engine. The second goes by life.reason. */
void hibernation_jail_started(struct supervisor *s, int engine);
void hibernation_jail_ended(struct supervisor *s);
