/* YAML read by libyaml and spelled as JSON, which is how the rest of the program holds data. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/*
 * Appends the one document in `text`, or null if there is none. Plain values are typed as papermill
 * types them, so yes and no are truth values and a date is text, except that 1e-3 is a number and
 * that 01234 and 12:30 stay text. Errors are ERROR_USAGE and say where.
 */
int yaml_to_json(struct buffer *json, struct bytes text, struct error *err);
