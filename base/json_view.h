/*
 * JSON read in place. Kernels and notebooks hold things that a tree parser rejects or changes (NaN,
 * big integers, NUL, lone surrogates, floats as spelled), so here a value is a view of its own
 * spelling. Nothing is allocated, and every function is safe on any bytes; one that cannot find
 * what it was asked for returns NO_BYTES or the fallback.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define SCAN_MAX_DEPTH 256

enum scan_type {
    SCAN_NONE,
    SCAN_NULL,
    SCAN_BOOL,
    SCAN_NUMBER,
    SCAN_STRING,
    SCAN_ARRAY,
    SCAN_OBJECT,
};

/*
 * Checks that `text` is exactly one value, or says why not with the line and column. Python's NaN
 * and Infinity pass, and so does malformed UTF-8 inside strings: see scan_add_strict.
 */
int scan_check(struct bytes text, struct error *err);
bool scan_is_object(struct bytes text);

/* Judges by the first character. */
enum scan_type scan_type(struct bytes value);

/* Of duplicate keys the last counts, as in Python and JavaScript. */
struct bytes scan_get(struct bytes object, const char *key);

/*
 * Iteration. `rest` starts as the whole container; `key` keeps its quotes.
 *
 *     for (struct bytes rest = array, item; scan_next_item(&rest, &item);)
 */
bool scan_next_item(struct bytes *rest, struct bytes *item);
bool scan_next_member(struct bytes *rest, struct bytes *key, struct bytes *value);

bool scan_equals(struct bytes value, const char *text);
bool scan_bool(struct bytes value, bool fallback);
double scan_number(struct bytes value, double fallback);

/* Appends a string's text; a lone surrogate becomes U+FFFD. False if the value is no string. */
bool scan_string(struct buffer *out, struct bytes value);

/* The same as a C string that the caller frees, or NULL. */
char *scan_dup(struct bytes value);

/*
 * The first `size` bytes of what stands between a string's quotes, and as many more as it takes to
 * end between two characters. So the head and the rest each spell a string.
 */
struct bytes scan_spelled_head(struct bytes spelled, size_t size);

/* Appends `text` as a JSON string, repairing malformed UTF-8. */
void scan_quote(struct buffer *out, struct bytes text);

/* Appends a checked `object` with `key` set to `value`, or removed if that is NO_BYTES. */
void scan_set(struct buffer *out, struct bytes object, const char *key, struct bytes value);

/*
 * Appends a checked value as JSON that any parser takes, on one line: NaN and Infinity become null,
 * malformed UTF-8 and lone surrogates U+FFFD. With `ascii`, other characters are escaped too.
 */
void scan_add_strict(struct buffer *out, struct bytes value, bool ascii);
