/*
 * The image of a session's variables, as the host sees it: bytes that it counts and stores, and
 * never parses. guest/python/kernelhost_engine/snapshot/orders.py is the other side.
 *
 * Each order has a stream socket of its own to the engine, and is one line of JSON. The answer is
 * records, each a kind and a little-endian 64-bit size: pieces of the new pack and the index, which
 * only a save has, and last a report in JSON. Shutting the socket down cancels the order.
 */
#pragma once

#include "kernelhost/snapshots/store.h"

/*
 * `quiet` says that no thread or task could change the variables afterwards.
 * `order` holds what the caller has to add. The draft's manifest gains `image`, `packs` and what
 * was `not_saved`. It fails with EBUSY if the order is for the background, and a fork is not safe.
 */
int image_save(struct draft *draft, int engine, json_t *order, bool *quiet, struct error *err);

/* Needs the lock. Returns the engine's report: {problems: [{name, type, reason}], execution_count}.
 */
json_t *image_load(const struct store *store, const char *name, int engine, json_t *order,
                   struct error *err);

/* The same for one in PREPARED_FOLDER. Later images point into it, and take no link to it. */
json_t *image_load_prepared(const char *name, int engine, json_t *order, struct error *err);

/* Adds another snapshot's image to a draft, and what that could not save of the variables. */
int image_borrow(struct draft *draft, const struct snapshot *snapshot, struct error *err);

/* Gives `store` that image alone, if there is one, as a snapshot that costs no quota. */
int image_copy(const struct store *store, const struct snapshot *snapshot, const char *name,
               struct error *err);
