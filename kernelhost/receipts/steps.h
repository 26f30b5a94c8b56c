/* What a journal says happened, in the form that a receipt states it. */
#pragma once

#include <stdatomic.h>

#include "base/json_tree.h"
#include "kernelhost/receipts/lineage.h"

/* The members of a request's metadata.kernelhost that a step keeps, and a rerun sends again. */
static const char *const STEP_EXTRAS[] = {"on_error", "rich", "context"};

/*
 * Returns an object that the caller owns. `stated` has the receipt's `steps`, `hosts`, `usage`,
 * `best_effort`, `complete` and `gaps`. The keys of `written` are the files that cells are known to
 * have changed. The cells ran between the wall times `began` and `ended`. Root reads through an
 * unprivileged child. `abandoned` may be NULL.
 */
json_t *steps_read(struct lineage lineage, const atomic_bool *abandoned, struct error *err);

/* The same over messages. `last_written` is the journal's time; adding is false once it is full. */
struct history *steps_new(double last_written);
bool steps_add(struct history *history, const struct message *message, uint64_t offset);
json_t *steps_finish(struct history **history, struct error *err);

/* Makes a receipt incomplete, and says why, once. */
void steps_add_gap(json_t *receipt, const char *format, ...) PRINTF(2, 3);
