/*
 * A message as one frame on a link. Integers are little-endian.
 *
 *     u32 size of all that follows the first 8 bytes | u8 channel | u8 zero | u16 count of parts
 *     u32 size of each part ...
 *     the parts
 */
#pragma once

#include "protocol/message.h"

#define FRAME_PREFIX 8

/* The largest frame on any link, and so the largest message that a session carries. */
#define FRAME_MAX (128 * MIB)

/* A quick test, for finding frames among other bytes. */
bool frame_may_begin(const char prefix[FRAME_PREFIX]);

/* The whole frame's size, judged from its first FRAME_PREFIX bytes before anything is allocated. */
int frame_measure(const char prefix[FRAME_PREFIX], size_t *size, struct error *err);

/* Decodes exactly one frame. */
struct message *frame_decode(struct bytes frame, struct error *err);

size_t frame_size(const struct message *message);
void frame_encode(struct buffer *out, const struct message *message);
void frame_encode_parts(struct buffer *out, enum channel channel, const struct bytes *parts,
                        size_t count);
