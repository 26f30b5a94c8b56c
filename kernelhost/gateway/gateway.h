/*
 * The gateway: tokens, tenants, admission and routes, in one process on one loop.
 *
 *     server.h ── request.h ──> a dialect ──> execute.h, files.h ──> session.h ──> a supervisor
 *                 token.h                                          registry.h ──> the launcher
 *
 * All that it knows is in the state directory or in a supervisor, so it may be killed at any time.
 * Nothing to the right of a dialect knows of HTTP.
 */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/random.h"
#include "kernelhost/gateway/settings.h"
#include "kernelhost/profile/plan/resolved_profile.h"

/* Evaluates to -1, with `number` set but not spelled out: request_fail picks a status by it. */
#define error_because(err, cause, ...)                                                             \
    (error_record(err, ERROR_FAILED, 0, __VA_ARGS__), (err)->number = (cause), error_result())

struct gateway {
    const struct settings *settings;
    struct resolved_profile *const *profiles; /* one for each profile; the first is the default */
    size_t profile_count;
    json_t
        *inventories; /* by profile name, as kernelhost/profile/installation/packages.h has them */
    double started;   /* wall time */
    bool stopping;    /* no new work is taken */
    double drained;   /* when running cells have had their time */

    struct event_base *loop;
    struct event *signals[3];
    struct state *state;
    struct launcher *launcher;
    struct signing_key *signing_key; /* NULL without a listener */
    struct thread_pool *workers;
    struct audit *audit;
    struct tokens *tokens;
    struct tenants *tenants;
    struct registry *registry;
    struct warm_pool *stock;
    LIST_HEAD(, gateway_session) linked; /* all that run: in use, in stock or deleted */
    struct http *http;                   /* NULL without a listener */
};

/*
 * Forks and then gives up root, so call it while the process has one thread. Both arguments are
 * borrowed until gateway_close.
 */
struct gateway *gateway_open(const struct settings *settings,
                             struct resolved_profile *const *profiles, size_t count,
                             struct error *err);

/* Runs the loop until SIGTERM, SIGINT or gateway_stop, and then until the sessions have ended. */
void gateway_run(struct gateway *gateway);
void gateway_stop(struct gateway *gateway);
void gateway_close(struct gateway **gateway);

/*
 * An id for anything that a client will come back for. With a host number it is a UUID of version 8
 * whose third group ends in that number, as in xxxxxxxx-xxxx-8012-xxxx-xxxxxxxxxxxx.
 */
struct uuid gateway_new_id(const struct gateway *gateway);
