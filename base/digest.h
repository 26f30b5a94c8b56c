/* SHA-256, spelled "sha256:HEX". */
#pragma once

#include <openssl/sha.h>
#include <stdatomic.h>

#include "base/buffer.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_SIZE 32

struct digest {
    char text[sizeof DIGEST_PREFIX + DIGEST_SIZE + DIGEST_SIZE];
};

/* Starts zeroed, and needs no freeing. */
struct hasher {
    SHA256_CTX state;
    bool started;
};

void hasher_add(struct hasher *hasher, struct bytes data);

/* Adds the size too, so that one field cannot run into the next. */
void hasher_add_field(struct hasher *hasher, struct bytes field);

/* Leaves the hasher as new. */
struct digest hasher_finish(struct hasher *hasher);

struct digest digest_of(struct bytes data);
bool digest_valid(const char *text);

/* Both set errno: ECANCELED once another thread has made `stop`, which may be NULL, true. */
int digest_of_file(int fd, struct digest *digest);
int digest_of_file_unless(int fd, const atomic_bool *stop, struct digest *digest);

/* The sum itself, for a key or a table. */
void digest_raw(struct bytes data, unsigned char sum[DIGEST_SIZE]);

/* Borrowed: the 64 digits alone. */
static inline const char *digest_hex(const struct digest *digest)
{
    return digest->text + strlen(DIGEST_PREFIX);
}
