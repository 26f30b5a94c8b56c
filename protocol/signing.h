/* The HMAC over a message's four JSON frames, and the memory that refuses a replay of one. */
#pragma once

#include "protocol/message.h"

/* Lower-case hex; empty where signing is off. */
struct signature {
    char text[129];
};

struct signer;

/* `scheme` is a connection file's: hmac-sha256 or hmac-sha512. An empty key turns signing off. */
struct signer *signer_new(const char *scheme, struct bytes key, struct error *err);
void signer_free(struct signer **signer);

/* Has OpenSSL read its configuration and providers, for a process that will lose sight of them. */
void signing_preload(void);

struct signature signer_sign(const struct signer *signer, const struct bytes json[PART_BUFFERS]);

/* In constant time. With signing off, anything matches. */
bool signature_matches(const struct signature *expected, struct bytes claimed);

#define HISTORY_SIZE 65536

/* The most recent signatures. Plain data that starts zeroed, so it can live in a mapped file. */
struct history {
    uint64_t count;
    uint64_t seen[HISTORY_SIZE];
};

/* Records a verified signature. False if it was there already. */
bool history_admit(struct history *history, const struct signature *signature);
