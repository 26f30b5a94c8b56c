/* A file's extended attributes. A filesystem that has none reads as a file that has none. */
#pragma once

#include "base/json_tree.h"

#define ATTRIBUTES_OF_USERS "user."
#define ATTRIBUTES_MAX (4 * KIB) /* of names and values together, which is what ext4 holds */

/*
 * Those whose names start with `prefix`, by the rest of the name. Names and values are any bytes,
 * and what does not fit within ATTRIBUTES_MAX is left out.
 */
json_t *attributes_read(int fd, const char *prefix);

/* Sets errno. */
int attributes_write(int fd, const char *prefix, const json_t *attributes);
