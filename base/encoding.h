/* The one place where a file's bytes become text. ICU tells the encoding and converts it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/*
 * Makes `content` UTF-8 with no byte-order mark. `was`, unless NULL, gets the name of the encoding,
 * or NULL for plain UTF-8. A code page can only be told by likelihood, so say it to the user.
 */
int encoding_to_utf8(struct buffer *content, const char **was, struct error *err);

/* For a process that is about to confine itself, and could not load ICU afterwards. */
int encoding_preload(struct error *err);
