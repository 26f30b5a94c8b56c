/*
 * Tokens. Each is a file in the state directory that holds its hash, so `kernelhost token` needs no
 * server, and a server sees a change before it answers its next request.
 */
#pragma once

#include <event2/event.h>

#include "base/json_tree.h"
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
    double created, expires; /* wall time; 0 for never */
    unsigned char hash[TOKEN_HASH_SIZE];
    bool revoked; /* or expired */
    unsigned references;
};

struct token *token_retain(struct token *token);
void token_release(struct token **token);
bool token_allows(const struct token *token, const char *profile);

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

/* The live set. Tokens from it are borrowed until the loop turns; retain one to keep it. */

struct tokens;

/* Called from the loop, once for each token that is revoked or expires. */
typedef void token_ended_fn(void *context, const struct token *token);

struct tokens *tokens_new(struct event_base *loop, token_ended_fn *ended, void *context,
                          struct error *err);
void tokens_free(struct tokens **tokens);

/* Adds the tokens in the folder `path` beneath `dir`, now and whenever it changes. */
int tokens_watch(struct tokens *tokens, int dir, const char *path, struct error *err);

/* Both give NULL unless the token is valid now. `secret` may be NULL. */
struct token *tokens_check(struct tokens *tokens, const char *secret);
struct token *tokens_find(struct tokens *tokens, const char *id);
