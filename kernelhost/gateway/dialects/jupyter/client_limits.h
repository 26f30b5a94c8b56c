/*
 * Clients that close their socket, or go deaf, on a message that is valid but not to their taste;
 * and how such a message is made to fit. Nothing here does I/O.
 */
#pragma once

#include "protocol/websocket_framing.h"

/* Zero means no limit. */
struct client_limits {
    size_t max_message;
    unsigned rate; /* messages a second */
    bool text_only;
    bool deletes_kernels; /* when it stops, with its user none the wiser */
};

/* By the client's User-Agent, which may be NULL. */
struct client_limits client_limits_of(const char *agent, enum framing framing);

/*
 * A cell's request, asking the kernel for images that fit and, with `list_files`, for the files
 * that it changes. Any other message is returned as it is. The caller releases the result.
 */
struct message *fit_request(const struct client_limits *limits, struct message *message,
                            bool list_files);

/* Why this message, though it fits, opens a widget that this client will show blank; or NULL. */
const char *blank_widget_notice(const struct client_limits *limits, const struct message *message);

/* Starts zeroed, and owns its members. */
struct split_message {
    struct message_queue messages; /* to send instead, in order */
    char *notice;                  /* a sentence on what was left out, or NULL */

    /* The largest output that was left out, as a file would hold it; NULL `suffix` for none. */
    struct buffer original;
    const char *suffix;
};

#define AUTO_SPLIT_MESSAGE AUTO(split_message_free)

void split_message_free(struct split_message *split);

/* For a message that is too large, or has buffers that the client cannot take. */
void fit(const struct client_limits *limits, const struct message *message,
         struct split_message *split);
