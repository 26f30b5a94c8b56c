/* Idempotency keys: a cell that is sent again is answered from the journal, and does not run. */
#pragma once

#include "kernelhost/supervisor/requests.h"

/* Opens the journal, if the session has one, and learns what earlier supervisors ran. */
int idempotency_set_up(struct supervisor *s, struct error *err);

/* Writes an execute_request to the journal, and remembers where. */
void idempotency_record(struct request *request);

/*
 * Ends the request and returns true if it repeats a cell that has ended. One that repeats a cell
 * that has not waits behind it, as any cell would.
 */
bool idempotency_replay(struct request *request);
