/*
 * The requests that a relay has passed on and not yet seen answered, so that it can end them itself
 * if the far side is lost. Clients wait for ever for a reply and an idle.
 */
#pragma once

#include "protocol/message.h"

#define UNANSWERED_MAX 4096 /* past this the oldest is forgotten */

/* Starts zeroed. */
struct unanswered {
    struct awaited *requests;
    size_t count;
    char *session;
};

void unanswered_free(struct unanswered *unanswered);

/* Ignores a message that takes no reply. `route` is copied, and may be NO_BYTES. */
void unanswered_add(struct unanswered *unanswered, const struct message *message,
                    struct bytes route);

/* Takes note of any message from the kernel. */
void unanswered_hear(struct unanswered *unanswered, const struct message *message);

/* The route of the request that a message belongs to, borrowed, or NO_BYTES. */
struct bytes unanswered_route(const struct unanswered *unanswered, const struct message *message);

/* The kernel's header.session. JupyterLab drops what it is handling when it sees another. */
const char *unanswered_session(const struct unanswered *unanswered);

typedef void unanswered_sender(void *context, struct message *message);

/* Ends each request with an error. Its route can still be asked for while `send` runs. */
void unanswered_fail(struct unanswered *unanswered, const char *reason, unanswered_sender *send,
                     void *context);
