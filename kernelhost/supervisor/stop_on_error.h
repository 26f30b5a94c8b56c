/*
 * Stopping a Run All at its first error. Cells reach the kernel one at a time, so this is ours to
 * do: whatever was sent before the client could have seen the failure does not run.
 */
#pragma once

#include "kernelhost/supervisor/requests.h"

/* Whether it is a cell that stops the queue when it fails, and is stopped by one that does. */
bool stop_on_error_applies(const struct request *request);

/* The client is about to see an error of this cell's: marks those that wait behind it. */
void stop_on_error_mark(struct request *request);

/* A cell on that subshell has ended: aborts the marked ones if it failed, and else unmarks them. */
void stop_on_error_resolve(struct supervisor *s, struct bytes lane, bool failed);

/*
 * A cell can fail before the rest of a Run All has arrived. True if this message shows such a
 * failure: it must wait, with all after it, until HOLD_SETTLING is lifted.
 */
bool stop_on_error_defers(struct supervisor *s, const struct message *message);
void stop_on_error_on_settled(int fd, short what, void *supervisor);
