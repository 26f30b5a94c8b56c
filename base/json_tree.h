/* Helpers around jansson, for small JSON that is ours: configuration, API bodies, records. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

#define AUTO_JSON AUTO(json_decrefp)

/* Parses one value; NUL may appear in strings. The error has the line and column. */
json_t *tree_parse(struct bytes text, struct error *err);

/* Reads a file of at most `limit` bytes in whatever encoding it was saved. */
json_t *tree_load(int dir, const char *path, size_t limit, struct error *err);

/* Appends compact JSON. */
void tree_dump(struct buffer *out, const json_t *value);

/* A string value from any bytes; malformed UTF-8 is repaired. */
json_t *tree_text(struct bytes text);

/* A member that is a string, borrowed from the object, or the fallback. */
const char *tree_string(const json_t *object, const char *key, const char *fallback);
