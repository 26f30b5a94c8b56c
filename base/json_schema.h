/*
 * The part of JSON Schema 2020-12 that describes data: KEYWORDS in json_schema_keywords.c lists it.
 * Any other keyword is refused, never skipped. Schemas and values are read in place, and a check's
 * time and depth are bounded whatever either holds.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Whether this well-formed JSON is a schema that can be checked in full. */
int schema_check(struct bytes schema, struct error *err);

/* Against a schema that passed. The error names the first place that fails, as in value[2].price.
 */
int schema_match(struct bytes schema, struct bytes value, struct error *err);
