/*
 * Through OpenSSL's direct calls. Its EVP layer would first set up its providers, at a cost of
 * 1.6 ms and 150 KB in each supervisor.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "base/digest.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

#define READ_SIZE (256 * KIB)

void hasher_add(struct hasher *hasher, struct bytes data)
{
    if (!hasher->started)
        hasher->started = SHA256_Init(&hasher->state);
    SHA256_Update(&hasher->state, data.data, data.size);
}

void hasher_add_field(struct hasher *hasher, struct bytes field)
{
    char size[24];
    snprintf(size, sizeof size, "%zu:", field.size);
    hasher_add(hasher, bytes_of(size));
    hasher_add(hasher, field);
}

static void finish(struct hasher *hasher, unsigned char sum[DIGEST_SIZE])
{
    hasher_add(hasher, BYTES(""));
    SHA256_Final(sum, &hasher->state);
    hasher->started = false;
}

struct digest hasher_finish(struct hasher *hasher)
{
    unsigned char sum[DIGEST_SIZE];
    finish(hasher, sum);
    AUTO_BUFFER struct buffer hex = {0};
    hex_encode(&hex, sum, sizeof sum);
    struct digest digest;
    snprintf(digest.text, sizeof digest.text, DIGEST_PREFIX "%s", hex.data);
    return digest;
}

void digest_raw(struct bytes data, unsigned char sum[DIGEST_SIZE])
{
    struct hasher hasher = {0};
    hasher_add(&hasher, data);
    finish(&hasher, sum);
}

struct digest digest_of(struct bytes data)
{
    struct hasher hasher = {0};
    hasher_add(&hasher, data);
    return hasher_finish(&hasher);
}

int digest_of_file(int fd, struct digest *digest)
{
    return digest_of_file_unless(fd, NULL, digest);
}

int digest_of_file_unless(int fd, const atomic_bool *stop, struct digest *digest)
{
    struct hasher hasher = {0};
    AUTO_FREE char *block = xmalloc(READ_SIZE);
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(fd, block, READ_SIZE))) > 0) {
        if (stop && *stop) {
            errno = ECANCELED;
            return -1;
        }
        hasher_add(&hasher, (struct bytes){block, (size_t)size});
    }
    if (size < 0)
        return -1;
    *digest = hasher_finish(&hasher);
    return 0;
}

bool digest_valid(const char *text)
{
    return starts_with(text, DIGEST_PREFIX) && strlen(text) == sizeof(struct digest) - 1 &&
           strspn(text + strlen(DIGEST_PREFIX), "0123456789abcdef") == 64;
}
