/*
 * Executions that have an id, so that they can be polled, joined from the start and cancelled by
 * any request. A tenant's latest are kept in memory, and any other is read back from the journal.
 */
#pragma once

#include "kernelhost/gateway/sessions/execute.h"

/* Borrowed until the loop turns. */
struct named_execution;

/* Starts it under `order->id`, or finds the one that has that id. EEXIST if that has other code. */
struct named_execution *named_execution_start(struct gateway_session *session,
                                              const struct cell_order *order, struct error *err);

/* Called once, possibly at once. `unwanted` must last until then. */
typedef void named_execution_found(void *context, struct named_execution *execution,
                                   const struct error *err);
void named_execution_find(struct gateway_session *session, const char *id,
                          const atomic_bool *unwanted, named_execution_found *found, void *context);

/* "queued", "running" or "done". */
const char *named_execution_status(const struct named_execution *execution);

/* As execution_handlers.done gives it, or NO_BYTES until then. */
struct bytes named_execution_result(const struct named_execution *execution);

void named_execution_cancel(struct named_execution *execution);

/* The caller's, and it must not move while it follows. */
struct follower {
    /* Optional: an output, as result_write_event gives it. */
    void (*event)(struct follower *follower, struct bytes name, struct bytes data);

    /* The last call, as execution_handlers.done. */
    void (*done)(struct follower *follower, struct bytes result, const struct error *err);
    LIST_ENTRY(follower) next;
};

/* What has happened so far is told before this returns, and that may include `done`. */
void named_execution_follow(struct named_execution *execution, struct follower *follower);
void named_execution_unfollow(struct follower *follower);
