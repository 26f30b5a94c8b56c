/* What a journal says happened, in the form that a receipt states it. */
#pragma once

#include <stdatomic.h>

#include "base/json_tree.h"

/* The members of a request's metadata.kernelhost that a step keeps, and a rerun sends again. */
static const char *const STEP_EXTRAS[] = {"on_error", "rich", "context"};

/*
 * Returns an object that the caller owns. `stated` has the receipt's `steps`, `hosts`, `usage`,
 * `best_effort`, `complete` and `gaps`. The keys of `written` are the files that cells are known to
 * have changed. The cells ran between the wall times `began` and `ended`. Root reads through an
 * unprivileged child. `abandoned` may be NULL.
 */
json_t *steps_read(int journal, const atomic_bool *abandoned, struct error *err);

/* Makes a receipt incomplete, and says why, once. */
void steps_add_gap(json_t *receipt, const char *format, ...) PRINTF(2, 3);
