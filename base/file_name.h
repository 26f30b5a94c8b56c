/*
 * A file's name is any bytes, and JSON can carry only text. So a byte that is not UTF-8 is spelled
 * as U+FFFD and two hexadecimal digits, and no two names share a spelling.
 */
#pragma once

#include "base/buffer.h"

/* Both append. */
void file_name_spell(struct buffer *out, struct bytes name);
void file_name_read(struct buffer *out, struct bytes spelled);
