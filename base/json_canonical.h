/* JSON values compared by meaning: 1 is 1.0, "\u0061" is "a", and members have no order. */
#pragma once

#include "base/buffer.h"

/* As Python reads it: a fraction as the nearest double, and any 64-bit integer exactly. */
long double canonical_number(struct bytes number);

/* Text that two values share only if they are equal. The caller frees it. */
char *canonical_text(struct bytes value);
