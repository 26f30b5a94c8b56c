/*
 * The hint for a failed hidden test: the message that the instructor gave the assertion. It is cut
 * from the test's own source, so nothing that was computed or that a student wrote is in it.
 */
#pragma once

#include "base/buffer.h"

/*
 * Appends the message in `source` that `failure`, the error's text, came from, if any. An ellipsis
 * stands for what it interpolates, and for any number or string that the assertion compares.
 */
void hint_find(struct buffer *hint, struct bytes source, struct bytes failure);
