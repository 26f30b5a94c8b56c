/*
 * A turn: a cell, or a request like one, that has its subshell to itself, a deadline and an output
 * budget. Its reply and idle are held until both have come, and then go out with the verdict.
 */
#pragma once

#include "kernelhost/supervisor/requests.h"

/* NULL unless the request is an execute, checkpoint or rollback. */
struct turn *turn_new(struct request *request);
void turn_free(struct turn **turn);

/* Its turn has come and the kernel is ready. Returns true if that ended it instead. */
bool turn_start(struct request *request);

/* From the kernel. */
void turn_output(struct request *request, struct message *message);
void turn_hold_reply(struct request *request, struct message *reply);
void turn_hold_idle(struct request *request);
bool turn_has_reply(const struct request *request);
bool turn_has_idle(const struct request *request);

/* Shows the output that is held back, as before a prompt. */
void turn_show_output(struct request *request);

/* Each ends the request, and after a failure those queued behind it that it should stop. */
void turn_finish(struct request *request);
void turn_fail(struct request *request, const struct ending *ending);

/* Ends it unrun, because the cell before it failed. */
void turn_abort(struct request *request);

void turn_interrupt(struct request *request);

/* Interrupts whatever is running because of a limit, and says so when it ends. */
void turns_stop(struct supervisor *s, enum cause cause);

/* Moves every deadline, for time that the jail spent frozen. */
void turns_postpone(struct supervisor *s, double seconds);

/* Whether a running cell has a rescue point to fall back to. */
bool turns_rescuable(const struct supervisor *s);
