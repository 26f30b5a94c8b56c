#include "kernelhost/gateway/http/tls.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/timer.h"

#define WINDOW (64 * KIB) /* held in each direction */
#define ACCEPT_PAUSE 0.1  /* when descriptors have run out */

/* Once the server has closed its end, nobody else counts a relay or times it. */
#define MAX_LINGERING 256
#define LINGER_TIMEOUT 30.0

TAILQ_HEAD(relays, relay);

struct tls {
    SSL_CTX *context;
    struct evconnlistener *listener;
    struct event *pause;
    tls_accepted *accepted;
    void *owner;
    struct relays open, lingering; /* oldest first */
    size_t lingering_count;
};

struct relay {
    struct tls *tls;
    struct bufferevent *client, *server;
    struct bufferevent *ended; /* the side that has no more to send, or NULL */
    struct event *closed;      /* by the server; after that, the time to give up */
    bool lingers;
    TAILQ_ENTRY(relay) next;
};

static void relay_free(struct relay *relay)
{
    struct tls *tls = relay->tls;
    TAILQ_REMOVE(relay->lingers ? &tls->lingering : &tls->open, relay, next);
    tls->lingering_count -= relay->lingers;
    event_free(relay->closed);
    bufferevent_free(relay->client);
    bufferevent_free(relay->server);
    ERR_clear_error();
    free(relay);
}

static struct bufferevent *other_side(const struct relay *relay, const struct bufferevent *side)
{
    return side == relay->client ? relay->server : relay->client;
}

static void on_readable(struct bufferevent *from, void *relay)
{
    struct evbuffer *onward = bufferevent_get_output(other_side(relay, from));
    evbuffer_add_buffer(onward, bufferevent_get_input(from));
    if (evbuffer_get_length(onward) >= WINDOW)
        bufferevent_disable(from, EV_READ);
}

static void on_written(struct bufferevent *to, void *argument)
{
    struct relay *relay = argument;
    struct bufferevent *from = other_side(relay, to);
    if (relay->ended != from) {
        bufferevent_enable(from, EV_READ);
    } else if (evbuffer_get_length(bufferevent_get_output(to)) == 0) {
        if (to == relay->client)
            SSL_shutdown(bufferevent_openssl_get_ssl(to));
        relay_free(relay);
    }
}

static void on_event(struct bufferevent *side, short what, void *argument)
{
    struct relay *relay = argument;
    if (what & BEV_EVENT_CONNECTED || (side == relay->server && what & BEV_EVENT_WRITING))
        return; /* a server that reads no more may still have a refusal to deliver */
    if (relay->ended) {
        relay_free(relay);
        return;
    }
    relay->ended = side;
    on_readable(side, relay);
    on_written(other_side(relay, side), relay);
}

static void on_closed(UNUSED int fd, UNUSED short what, void *argument)
{
    struct relay *relay = argument;
    struct tls *tls = relay->tls;
    if (relay->lingers) {
        relay_free(relay);
        return;
    }
    if (tls->lingering_count == MAX_LINGERING)
        relay_free(TAILQ_FIRST(&tls->lingering));
    TAILQ_REMOVE(&tls->open, relay, next);
    TAILQ_INSERT_TAIL(&tls->lingering, relay, next);
    tls->lingering_count++;
    relay->lingers = true;
    evtimer_assign(relay->closed, bufferevent_get_base(relay->server), on_closed, relay);
    timer_start(relay->closed, LINGER_TIMEOUT);
}

static void start_side(struct relay *relay, struct bufferevent *side)
{
    if (!side)
        abort(); /* out of memory */
    bufferevent_setcb(side, on_readable, on_written, on_event, relay);
    bufferevent_set_max_single_write(side, WINDOW);
    bufferevent_enable(side, EV_READ | EV_WRITE);
}

static void on_accept(struct evconnlistener *listener, int socket, struct sockaddr *address,
                      int size, void *argument)
{
    const int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    struct event_base *loop = evconnlistener_get_base(listener);
    struct tls *tls = argument;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        close(socket);
        return;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){
        .tls = tls,
        .client = bufferevent_openssl_socket_new(loop, socket, SSL_new(tls->context),
                                                 BUFFEREVENT_SSL_ACCEPTING, options),
        .server = bufferevent_socket_new(loop, pair[0], options),
        .closed = event_new(loop, pair[0], EV_CLOSED, on_closed, relay),
    };
    start_side(relay, relay->client);
    start_side(relay, relay->server);
    event_add(relay->closed, NULL);
    TAILQ_INSERT_TAIL(&tls->open, relay, next);
    tls->accepted(tls->owner, pair[1], address, (socklen_t)size);
}

static void on_accept_failed(struct evconnlistener *listener, void *tls)
{
    evconnlistener_disable(listener);
    timer_start(((struct tls *)tls)->pause, ACCEPT_PAUSE);
}

static void on_paused(UNUSED int fd, UNUSED short what, void *listener)
{
    evconnlistener_enable(listener);
}

void tls_serve(struct tls *tls, struct event_base *loop, int listener, tls_accepted *accepted,
               void *owner)
{
    tls->accepted = accepted;
    tls->owner = owner;
    tls->listener = evconnlistener_new(loop, on_accept, tls,
                                       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, listener);
    evconnlistener_set_error_cb(tls->listener, on_accept_failed);
    tls->pause = evtimer_new(loop, on_paused, tls->listener);
}

bool tls_busy(const struct tls *tls)
{
    const struct relay *relay;
    TAILQ_FOREACH (relay, &tls->open, next)
        if (evbuffer_get_length(bufferevent_get_output(relay->client)) ||
            recv(bufferevent_getfd(relay->server), &(char){0}, 1, MSG_PEEK) > 0)
            return true;
    return tls->lingering_count > 0;
}

struct tls *tls_new(const char *certificate, const char *key, struct error *err)
{
    const char *paths[] = {certificate, key};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (eaccess(paths[i], R_OK) < 0) {
            error_system(err, "cannot read %s", paths[i]);
            error_as(err, ERROR_USAGE);
            return NULL;
        }
    }
    struct tls *tls = xmalloc(sizeof *tls);
    *tls = (struct tls){
        .context = SSL_CTX_new(TLS_server_method()),
        .open = TAILQ_HEAD_INITIALIZER(tls->open),
        .lingering = TAILQ_HEAD_INITIALIZER(tls->lingering),
    };
    if (!tls->context)
        abort(); /* out of memory */
    SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
    SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(tls->context, 0);
    SSL_CTX_set_session_cache_mode(tls->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(tls->context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb_userdata(tls->context, ""); /* or it would ask at the terminal */
    if (SSL_CTX_use_certificate_chain_file(tls->context, certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(tls->context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls->context) != 1) {
        error_usage(err,
                    "cannot serve TLS with %s and %s (%s); they must be a certificate and its own "
                    "key, in PEM and without a passphrase",
                    certificate, key, ERR_reason_error_string(ERR_get_error()) ?: "unreadable");
        tls_free(&tls);
    }
    return tls;
}

static void free_all(struct relays *relays)
{
    for (struct relay *relay = TAILQ_FIRST(relays), *following; relay; relay = following) {
        following = TAILQ_NEXT(relay, next);
        relay_free(relay);
    }
}

void tls_free(struct tls **variable)
{
    AUTO_FREE struct tls *tls = TAKE(*variable);
    if (!tls)
        return;
    free_all(&tls->open);
    free_all(&tls->lingering);
    if (tls->listener) {
        event_free(tls->pause);
        evconnlistener_free(tls->listener);
    }
    SSL_CTX_free(tls->context);
}
