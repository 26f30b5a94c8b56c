/*
 * What one client holds of the server: memory, threads, connections and time on the loop. Who
 * counts as one client is for the server's owner to say.
 */
#pragma once

#include "base/thread_pool.h"

#define SHARE_MAX_BUFFERED (256 * MIB)

struct request;

/* It must not move. */
struct share {
    size_t buffered; /* bytes of requests, as they came and as parsed, and of unread replies */
    struct job_queue short_jobs, long_jobs;

    /* The rest is the HTTP server's own. */
    struct request *handling;
    double paced_until;                  /* when the turns that it has taken will have passed */
    TAILQ_HEAD(peers, peer) connections; /* least recently used first */
    size_t connection_count;
    LIST_ENTRY(share) connected;
};

void share_init(struct share *share, struct thread_pool *pool);

/*
 * For a change that must be on disk before it is acknowledged. If a handler of this client's is
 * running, its reply is not sent until share_release_reply, and with an `err` is then replaced by
 * that failure. Otherwise the hold is NULL, which is released in the same way.
 */
struct request *share_hold_reply(struct share *share);
void share_release_reply(struct request *held, const struct error *err);

/* For a later step of a held request: its handler counts as running. Returns whose did before. */
struct request *share_act_for(struct share *share, struct request *request);
