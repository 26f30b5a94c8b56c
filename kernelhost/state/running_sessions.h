/* The running sessions of a state directory, for commands. No server need be running. */
#pragma once

#include "kernelhost/state/directory.h"
#include "kernelhost/state/session_record.h"
#include "protocol/message.h"

/* Starts zeroed. */
struct running_sessions {
    struct record *records; /* by tenant and name */
    size_t count;
};

int running_sessions_find(const struct state *state, struct running_sessions *running,
                          struct error *err);
void running_sessions_free(struct running_sessions *running);

/* Both give up on a supervisor that does not answer. */

/* The describe_reply, which the caller releases. */
struct message *running_sessions_describe(const struct state *state, const struct record *record,
                                          struct error *err);

/* Returns once the jail is gone. */
int running_sessions_stop(const struct state *state, const struct record *record, bool hibernate,
                          struct error *err);
