/*
 * Untrusted HTML made harmless. Nothing is filtered: the input is read loosely, and the output is
 * written afresh from a table of elements, escaped text and checked attributes. So a browser that
 * would read the input differently never sees it.
 */
#pragma once

#include "base/buffer.h"

/* Appends balanced HTML. Returns whether any of it is visible. */
bool html_sanitize(struct buffer *out, struct bytes html);
