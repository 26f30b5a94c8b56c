/*
 * Who may keep a connection, and for how long.
 *
 * Any client may use all of --max-connections while nobody else wants one. Past the limit a few
 * more are accepted, to hear who is calling: one whose client holds fewer than another does takes a
 * place from that other. Until then a connection is the strangers'.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/timer.h"
#include "kernelhost/gateway/http/exchange.h"

#define KEEP_ALIVE 120.0 /* between one request and the next */
#define SURPLUS_CONNECTIONS 64

struct peer {
    struct http *http;
    int socket;
    struct share *share;       /* NULL once it has lost its place */
    struct exchange *exchange; /* NULL between requests */
    bool is_surplus;

    /*
     * The daemon's own timeout starts afresh with every byte, so a client that trickles its head
     * would keep its place for ever. This one does not, and only a valid token lifts it.
     */
    struct event *deadline;
    TAILQ_ENTRY(peer) next;
};

static void leave_share(struct peer *peer)
{
    struct share *share = TAKE(peer->share);
    if (!share)
        return;
    TAILQ_REMOVE(&share->connections, peer, next);
    if (--share->connection_count == 0)
        LIST_REMOVE(share, connected);
    peer->http->connections--;
}

static void join_share(struct peer *peer, struct share *share)
{
    leave_share(peer);
    peer->share = share;
    TAILQ_INSERT_TAIL(&share->connections, peer, next);
    if (share->connection_count++ == 0)
        LIST_INSERT_HEAD(&peer->http->connected, share, connected);
    peer->http->connections++;
}

static void drop(struct peer *peer)
{
    leave_share(peer);
    if (peer->exchange)
        exchange_cut(peer->exchange);
    else
        shutdown(peer->socket, SHUT_RDWR);
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *peer)
{
    drop(peer);
}

/* The one that has been idle longest or, if all are busy, the request that has least to lose. */
static struct peer *least_missed(const struct share *share, const struct peer *spared)
{
    struct peer *peer, *newest = NULL;
    TAILQ_FOREACH (peer, &share->connections, next) {
        if (!peer->exchange)
            return peer;
        newest = peer == spared ? newest : peer;
    }
    return newest;
}

static bool make_room(struct peer *peer, const struct share *claimant)
{
    struct http *http = peer->http;
    if (http->connections <= http->settings->max_connections)
        return true;
    struct share *share, *largest = &http->strangers;
    LIST_FOREACH (share, &http->connected, connected)
        if (share->connection_count > largest->connection_count)
            largest = share;
    if (largest->connection_count <= claimant->connection_count + 1)
        return false;
    drop(least_missed(largest, peer));
    return true;
}

bool peer_claim_place(struct peer *peer, const struct request *request)
{
    if (!peer->share || (peer->is_surplus && !make_room(peer, request->share)))
        return false;
    peer->is_surplus = false;
    join_share(peer, request->share);
    if (request->token->parent)
        timer_start(peer->deadline, request->token->expires - clock_wall());
    else
        event_del(peer->deadline);
    return true;
}

bool peer_is_surplus(const struct peer *peer)
{
    return peer->is_surplus;
}

struct peer *peer_new(struct http *http, int socket)
{
    uint64_t most = http->settings->max_connections;
    if (http->connections >= most + SURPLUS_CONNECTIONS && http->strangers.connection_count)
        drop(TAILQ_FIRST(&http->strangers.connections));
    struct peer *peer = xmalloc(sizeof *peer);
    *peer = (struct peer){
        .http = http,
        .socket = socket,
        .is_surplus = http->connections >= most,
        .deadline = evtimer_new(http->service.loop, on_deadline, peer),
    };
    join_share(peer, &http->strangers);
    timer_start(peer->deadline, http->settings->header_timeout);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return peer;
}

void peer_free(struct peer *peer)
{
    leave_share(peer);
    event_free(peer->deadline);
    free(peer);
}

void peer_begin(struct peer *peer, struct exchange *exchange)
{
    peer->exchange = exchange;
    exchange->peer = peer;
    exchange->socket = peer->socket;
    timer_start(peer->deadline, peer->http->settings->header_timeout);
}

void peer_end(struct peer *peer)
{
    const struct exchange *exchange = TAKE(peer->exchange);
    bool known = exchange && exchange->request.token;
    timer_start(peer->deadline, known ? KEEP_ALIVE : peer->http->settings->header_timeout);
}
