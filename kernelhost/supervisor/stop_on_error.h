/*
 * Stopping a Run All at its first error. Cells reach the kernel one at a time, so this is ours to
 * do: whatever was sent before the client could have seen the failure does not run.
 */
#pragma once

#include "kernelhost/supervisor/request.h"

/* Whether it is a cell that stops the queue when it fails, and is stopped by one that does. */
bool stop_on_error_applies(const struct request *request);

/* The client is about to see an error of this cell's: marks those that wait behind it. */
void stop_on_error_mark(struct request *request);

/*
 * A cell can fail before the rest of a Run All has arrived. True if this message shows such a
 * failure: it must wait, with all after it, until the settle timer finds it settled.
 */
bool stop_on_error_defers(struct supervisor *s, const struct message *message);
bool stop_on_error_still_settling(struct supervisor *s);
