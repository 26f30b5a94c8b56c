/* Judges a cell before it runs: by --deny-import, and then by the --policy command. */
#pragma once

#include <event2/event.h>

#include "base/packet.h"
#include "kernelhost/profile/profile.h"
#include "protocol/message.h"

#define POLICY_SECONDS 10

enum ruling {
    RULING_DENY,
    RULING_ALLOW,
    RULING_ASK,
};

/* Has policy_command_run called with these descriptors, which it borrows. Sets errno. */
typedef int policy_starter(void *context, const struct descriptors *fds);

struct policy_case {
    const struct profile *profile;
    const char *tenant, *session;  /* may be NULL */
    const struct message *request; /* an execute_request; its user_expressions count as code */
    policy_starter *start;
    void *starter_context;
};

/* `reason` is a sentence for the user, and is borrowed. The check is already freed. */
typedef void policy_callback(void *context, enum ruling ruling, const char *reason);

struct policy_check;

static inline bool policy_applies(const struct profile *profile)
{
    return profile->policy || profile->denied_imports.count;
}

/*
 * Never blocks and never fails: whatever goes wrong is a denial. The callback runs once, from the
 * loop.
 */
struct policy_check *policy_ask(struct event_base *loop, const struct policy_case *question,
                                policy_callback *callback, void *context);

/* Before the callback has run: kills the command, and the callback never runs. */
void policy_cancel(struct policy_check **check);
