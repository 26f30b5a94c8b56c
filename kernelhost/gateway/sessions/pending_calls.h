/* Between session.c, which keeps a session's link, and pending_calls.c, which waits on it. */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

#define GATEWAY_SESSION "gateway" /* in the headers of our own messages */

/* Sends on the link of a running session, and expects nothing back. */
void calls_tell(struct gateway_session *session, const char *type, struct bytes content);

/* Cancels the cell with that id, wherever it is or will be sent. The session must be running. */
void calls_cancel(struct gateway_session *session, struct bytes id);

void calls_deliver(struct gateway_session *session, struct message *message);

/* Once the link has closed. With `repeat`, calls that heard nothing go to a new supervisor. */
void calls_settle(struct gateway_session *session, bool repeat);

/* Takes in a describe_reply, whoever asked for it. */
void session_take_description(struct gateway_session *session, const struct message *reply);

/* A host message to the running supervisor, and to no later one. It is never held back. */
void calls_send_once(struct gateway_session *session, const char *type, struct bytes content,
                     session_listener *hear, void *context);

/* Whether any of session_send's is unanswered. */
bool calls_in_hand(const struct gateway_session *session);

/* Sends those that were held back, unless there still is a reason. */
void calls_release(struct gateway_session *session);
