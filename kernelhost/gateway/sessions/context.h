/* What all the sessions of one gateway share. kernelhost/gateway/gateway.c owns every part. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/error_cause.h"
#include "base/thread_pool.h"
#include "kernelhost/gateway/access/token_set.h"
#include "kernelhost/profile/plan/resolved_profile.h"
#include "kernelhost/state/settings.h"

struct gateway {
    const struct settings *settings;
    struct resolved_profile *const *profiles; /* the first is the default */
    size_t profile_count;
    json_t *inventories;  /* each profile's packages, by its name */
    json_t *expectations; /* likewise the JSON Schema of each that has one */
    double started;       /* wall time */
    bool stopping;        /* no new work is taken */

    struct event_base *loop;
    struct state *state;
    struct launcher *launcher;
    struct signing_key *signing_key;      /* NULL without a listener */
    struct environment_log *environments; /* likewise */
    struct thread_pool *workers;
    struct audit *audit;
    struct tokens *tokens;
    struct tenants *tenants;
    struct registry *registry;
    struct warm_pool *stock;
    struct prepared *prepared;
    LIST_HEAD(, gateway_session) linked; /* all that run: in use, in stock or deleted */
    TAILQ_HEAD(, waiter) waiters;        /* for a place; with the next, rest.c's */
    size_t making_room;
};

/*
 * An id for anything that a client will come back for. With a host number it is a UUID of version 8
 * whose third group ends in that number, as in xxxxxxxx-xxxx-8012-xxxx-xxxxxxxxxxxx.
 */
struct uuid gateway_new_id(const struct gateway *gateway);
