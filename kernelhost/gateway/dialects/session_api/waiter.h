/* A request that waits for a cell: for its result, or as an event stream if it accepts one. */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/named_execution.h"

bool waiter_wants_stream(const struct request *request);

/* Each finishes the request in the end. A client that leaves does not stop its cell. */
void waiter_run(struct request *request, struct gateway_session *session,
                const struct cell_order *order);

/* With `certain`, a stream begins at once, since nothing can refuse the execution any more. */
void waiter_follow(struct request *request, struct named_execution *execution, bool certain);
