/* Colours for source code: comments, strings, numbers and keywords. */
#pragma once

#include "base/buffer.h"

/* Appends the code as HTML for a <pre>. An unknown or NULL language is only escaped. */
void html_highlight(struct buffer *out, struct bytes code, const char *language);
