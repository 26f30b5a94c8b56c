/*
 * What each of a server's profiles has been over time: its packages and its options. A receipt may
 * be asked for long after its cells ran, and must name what they ran with.
 *
 * Each period is a file, environments/PROFILE/MICROSECONDS in the state directory, and lasts until
 * the next begins: {"version": 1, "controls": {...}, "inventory": {...}}. The inventory is null if
 * the server could not read the installation after a change.
 */
#pragma once

#include "base/thread_pool.h"
#include "kernelhost/receipts/receipt.h"

struct environment_log;

/* Call it before privilege_drop. The profiles are borrowed. */
struct environment_log *environment_log_open(int state, struct resolved_profile *const *profiles,
                                             size_t count, struct error *err);

/* After the pool has been freed. */
void environment_log_close(struct environment_log **log);

/*
 * Looks for changes every few seconds, and keeps `inventories`, an object by profile name, up to
 * date. Harmless on NULL.
 */
void environment_log_watch(struct environment_log *log, struct event_base *loop,
                           struct thread_pool *pool, json_t *inventories);

/* A setting_reader, with the log as its context. It reads files, and threads may share it. */
int environment_log_read(void *log, const struct profile *profile, double time,
                         struct setting *setting, struct error *err);
