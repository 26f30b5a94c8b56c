/* Refreshes many sessions' status and usage, without letting a stuck one hold up the answer. */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

struct status_poll;

/* `done` runs from the loop, once each session that was added has answered or had its time. */
struct status_poll *status_poll_new(struct gateway *gateway, void (*done)(void *context),
                                    void *context);

/* Only on the turn of the loop that made the poll. */
void status_poll_add(struct status_poll *poll, struct gateway_session *session);
