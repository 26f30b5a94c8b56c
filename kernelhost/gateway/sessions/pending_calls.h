/* Between session.c, which keeps a session's link, and pending_calls.c, which waits on it. */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

#define GATEWAY_SESSION "gateway" /* in the headers of our own messages */

/* Sends on the link of a running session, and expects nothing back. */
void calls_tell(struct gateway_session *session, const char *type, struct bytes content);

void calls_deliver(struct gateway_session *session, struct message *message);

/* Once the link has closed. With `repeat`, calls that heard nothing go to a new supervisor. */
void calls_settle(struct gateway_session *session, bool repeat);

/* Takes in a describe_reply, whoever asked for it. */
void session_take_description(struct gateway_session *session, const struct message *reply);
