/* The running sessions of a state directory, for commands. No server need be running. */
#pragma once

#include "kernelhost/state/directory.h"
#include "kernelhost/state/session_record.h"
#include "protocol/message.h"

/* Starts zeroed. */
struct roll {
    struct record *records; /* by tenant and name */
    size_t count;
};

int roll_call(const struct state *state, struct roll *roll, struct error *err);
void roll_free(struct roll *roll);

/* Both give up on a supervisor that does not answer. */

/* The describe_reply, which the caller releases. */
struct message *roll_describe(const struct state *state, const struct record *record,
                              struct error *err);

/* Returns once the jail is gone. */
int roll_stop(const struct state *state, const struct record *record, struct error *err);
