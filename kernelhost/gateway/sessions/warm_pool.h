/*
 * Sessions that are started ahead of need and have never run a cell. The default profile has a
 * stock from the start, and any other from its first use.
 */
#pragma once

#include "kernelhost/gateway/sessions/session.h"

struct stock *stock_new(struct gateway *gateway);

/* Erases what is in stock and orders no more. */
void stock_close(struct stock *stock);
void stock_free(struct stock **stock);

/* A running session with all of the profile's limits and datasets, or NULL. It is the caller's. */
struct hosted *stock_take(struct stock *stock, const struct recipe *recipe);

size_t stock_ready(const struct stock *stock);
