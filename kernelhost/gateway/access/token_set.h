/*
 * The tokens that a server accepts, kept equal to their folders by inotify. A token from here is
 * borrowed until the loop turns; retain it to keep it.
 */
#pragma once

#include <event2/event.h>

#include "kernelhost/state/token.h"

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
