/* What a journal says happened, in the form that a receipt states it. */
#pragma once

#include "base/json_tree.h"

/* The members of a request's metadata.kernelhost that a step keeps, and a rerun sends again. */
static const char *const STEP_EXTRAS[] = {"on_error", "rich", "context"};

/*
 * Returns `steps`, `hosts`, `usage`, `best_effort` and `complete`, and as the keys of `written` the
 * files that cells are known to have changed. The caller owns it. Root reads through a job.
 */
json_t *history_read(int journal, struct error *err);
