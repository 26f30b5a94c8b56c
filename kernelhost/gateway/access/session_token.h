/*
 * A token for one session, safe to hand to a browser. Nothing is stored: it spells out its terms,
 * signed with the hash of the token that made it, and so ends when that one does.
 *
 *     khs_KERNEL_ID.EXPIRES.r|w.PARENT_ID.HMAC
 */
#pragma once

#include "kernelhost/gateway/access/token_set.h"

/* The secret, which the caller frees. `expires` is wall time. */
char *session_token_make(const struct token *parent, struct uuid session, double expires,
                         bool read_only);

/* A new token that the caller releases, or NULL unless `secret` is one and is valid now. */
struct token *session_token_check(struct tokens *tokens, const char *secret);
