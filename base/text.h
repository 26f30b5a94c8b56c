/* Text as people and kernels produce it: UTF-8 that may be broken, colour codes, typing slips. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define UTF8_REPLACEMENT 0xFFFD

/* Reads one character of a non-empty view. Returns its length, or 0 if it is malformed. */
size_t utf8_decode(struct bytes text, uint32_t *character);
void utf8_encode(struct buffer *out, uint32_t character);
bool utf8_valid(struct bytes text);

/* Appends `text` with U+FFFD for each malformed byte. */
void utf8_repair(struct buffer *out, struct bytes text);

/* At most `size` bytes from the start or the end, cut between characters. */
struct bytes utf8_head(struct bytes text, size_t size);
struct bytes utf8_tail(struct bytes text, size_t size);

/* Appends `text` without terminal escape sequences. */
void text_strip_ansi(struct buffer *out, struct bytes text);

/* Appends `text` with control characters spelled out, so that it is one harmless line. */
void text_escape_controls(struct buffer *out, struct bytes text);

/* Edit distance, for "did you mean". */
size_t text_distance(const char *a, const char *b);

/* In lower case, as every stored digest and token is; OpenSSL spells only the upper. */
void hex_encode(struct buffer *out, const void *data, size_t size);
