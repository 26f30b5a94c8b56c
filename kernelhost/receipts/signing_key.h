/*
 * The host's Ed25519 key, and the envelope that it signs:
 *
 *     {"version": 1, "receipt": {...}, "key": HEX, "signature": HEX}
 *
 * What is signed is SIGNING_CONTEXT and then the receipt as compact JSON with sorted keys, so a
 * file that was only reformatted still verifies.
 */
#pragma once

#include "base/json_tree.h"
#include "base/strings.h"

#define RECEIPT_VERSION 1
#define RECEIPT_MAX_SIZE (256 * MIB)
#define SIGNING_CONTEXT "kernelhost receipt 1\n"

/* Threads may share it. */
struct signing_key;

/* Loads the key from the state directory, or makes one. Call it before privilege_drop. */
struct signing_key *signing_key_open(int state, struct error *err);
void signing_key_close(struct signing_key **signing_key);

/* The folder where digests are cached, borrowed. */
int signing_key_cache(const struct signing_key *signing_key);

int receipt_sign(const struct signing_key *signing_key, json_t *receipt, struct buffer *out,
                 struct error *err);

/*
 * Returns the receipt in a file, which the caller owns, only if one of `keys` (PEM files of public
 * keys) signed it. With no `keys`, that is the one in the state directory.
 */
json_t *receipt_verify(const char *path, const struct strings *keys, const char *state,
                       struct error *err);
