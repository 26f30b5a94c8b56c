/*
 * Clients that close their socket, or go deaf, on a message that is valid but not to their taste;
 * and how such a message is made to fit. Nothing here does I/O.
 */
#pragma once

#include "protocol/websocket_framing.h"

/* Zero means no limit. */
struct appetite {
    size_t max_message;
    unsigned rate; /* messages a second */
    bool text_only;
};

/* By the client's User-Agent, which may be NULL. */
struct appetite appetite_of(const char *agent, enum framing framing);

/* Starts zeroed, and owns its members. */
struct fitting {
    struct message_queue messages; /* to send instead, in order */
    char *notice;                  /* a sentence on what was left out, or NULL */

    /* The largest output that was left out, as a file would hold it; NULL `suffix` for none. */
    struct buffer original;
    const char *suffix;
};

#define AUTO_FITTING AUTO(fitting_free)

void fitting_free(struct fitting *fitting);

/* For a message that is too large, or has buffers that the client cannot take. */
void fit(const struct appetite *appetite, const struct message *message, struct fitting *fitting);
