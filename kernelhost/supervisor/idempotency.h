/* Idempotency keys: a cell that is sent again is answered from the journal, and does not run. */
#pragma once

#include "kernelhost/supervisor/request.h"

/* Opens the journal, if the session has one, and learns what earlier supervisors ran. */
int idempotency_set_up(struct supervisor *s, struct error *err);

/* As publish_record_request, and remembers where a cell with a key is. */
int idempotency_record(struct request *request, bool will_run, struct error *err);

/*
 * True if it repeats a cell that has ended. That cell's output has then been sent again, and the
 * caller ends the request with `*reply`, which it owns, or if that is NULL with the refusal. One
 * that repeats a cell that has not ended waits behind it, as any cell would.
 */
bool idempotency_replay(struct request *request, struct message **reply,
                        struct stop_reason *refusal);

/* The earliest request in the queue that has the same key; without one, itself. */
struct request *idempotency_original(struct request *request);
