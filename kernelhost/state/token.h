/*
 * Tokens. Each is a file in the state directory that holds its hash, so `kernelhost token` needs no
 * server, and a server sees a change before it answers its next request.
 */
#pragma once

#include "base/json_tree.h"
#include "base/random.h"
#include "base/strings.h"

#define DEFAULT_TENANT "default"
#define FIRST_TOKEN "first" /* the id of the one from KERNELHOST_TOKEN, or made in its place */
#define TOKEN_HASH_SIZE 32

struct token {
    char *id;
    char *tenant;
    struct strings profiles; /* empty for all */
    bool approver;
    bool sees_all;           /* an operator's: every tenant's metrics and names */
    bool inspects;           /* and may open their sessions in the console */
    double created, expires; /* wall time; 0 for never */
    unsigned char hash[TOKEN_HASH_SIZE];
    bool revoked; /* or expired */
    unsigned references;

    /* Only in a session's token, which is derived from a stored one and has no file. */
    struct token *parent;
    struct uuid session;
    bool read_only;
};

struct token *token_retain(struct token *token);
void token_release(struct token **token);
bool token_allows(const struct token *token, const char *profile);
bool token_equal(const struct token *a, const struct token *b);

/* The files. `folder` is the state directory's folder of tokens. */

/* A new secret, which the caller frees. It is safe in a URL as it is. */
char *token_secret(void);
void token_hash(const char *secret, unsigned char hash[TOKEN_HASH_SIZE]);

/* Stores the token with the hash of `secret`. */
int token_write(int folder, struct token *token, const char *secret, struct error *err);
struct token *token_read(int folder, const char *id, struct error *err);
int token_list(int folder, struct strings *ids, struct error *err);
int token_erase(int folder, const char *id, struct error *err);

/* All but the hash. */
json_t *token_describe(const struct token *token);
