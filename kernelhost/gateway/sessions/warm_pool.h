/*
 * Sessions that are started ahead of need and have never run a cell. The default profile has a
 * stock from the start, and any other from its first use.
 */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

struct warm_pool *warm_pool_new(struct gateway *gateway);

/* Erases what is in stock and orders no more. */
void warm_pool_close(struct warm_pool *stock);
void warm_pool_free(struct warm_pool **stock);

/* A running session with all of the profile's limits and datasets, or NULL. It is the caller's. */
struct gateway_session *warm_pool_take(struct warm_pool *stock,
                                       const struct resolved_profile *resolved);

size_t warm_pool_ready(const struct warm_pool *stock);

/* Why the default profile's last session did not start, or NULL. Asking has it tried again. */
const char *warm_pool_failure(struct warm_pool *stock);
