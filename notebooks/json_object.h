/* Building JSON objects from values that are already spelled. An empty buffer is an empty one. */
#pragma once

#include <jansson.h>

#include "base/json_view.h"

/* Appends a member in constant time, to an object that only these three have written. */
void object_add(struct buffer *object, const char *key, struct bytes value);
void object_add_text(struct buffer *object, const char *key, struct bytes text);

/* The same for a key as scan_next_member gives it. */
void object_add_spelled(struct buffer *object, struct bytes key, struct bytes value);

/* Replaces or adds a member, or with NO_BYTES removes it. `value` may point into the object. */
void object_set(struct buffer *object, const char *key, struct bytes value);

struct bytes object_view(const struct buffer *object);

/* `value` if it has that type, else the fallback. */
struct bytes typed_or(struct bytes value, enum scan_type type, const char *fallback);

/* Arrays are built in the same way. */
void array_add(struct buffer *array, struct bytes value);
struct bytes array_view(const struct buffer *array);

/* For a jansson object that serves as a hash table of spelled values, each held in a string. */
static inline struct bytes spelled_in(const json_t *entry)
{
    return (struct bytes){json_string_value(entry), json_string_length(entry)};
}
