/* One execution's messages, read back from the journal a piece at a time on a thread. */
#pragma once

#include <stdatomic.h>

#include "kernelhost/gateway/sessions/session.h"

/*
 * `hear` gets the execute_request and then what session_send would have given it. Each time that it
 * has had all there is of a cell that still runs, `caught_up` is called, and `unwanted` no longer
 * counts.
 */
void session_recall(struct gateway_session *session, const char *id, const atomic_bool *unwanted,
                    session_listener *hear, void (*caught_up)(void *context), void *context);
