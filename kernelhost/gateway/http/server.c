#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>

#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/http/exchange.h"

#define MAX_PEM MIB
#define MAX_HEAD (32 * KIB) /* also each connection's buffer */
#define KEEP_ALIVE 120.0    /* between one request and the next */
#define STALL_TIMEOUT 120   /* of a body or a reply that does not move */

/* So many connections past the limit are told why; any more are closed unread. */
#define SURPLUS_CONNECTIONS 64

/*
 * The daemon's own timeout starts afresh with every byte, so a client that trickles its head would
 * keep its place for ever. This one does not, and only a valid token lifts it.
 */
struct peer {
    struct event *deadline;
    bool is_surplus;
};

static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *connection)
{
    shutdown(socket_of(connection), SHUT_RDWR);
}

static enum MHD_Result on_accept(void *owner, UNUSED const struct sockaddr *address,
                                 UNUSED socklen_t size)
{
    const struct http *http = owner;
    uint64_t most = http->gateway->settings->max_connections + SURPLUS_CONNECTIONS;
    return http->connections < most ? MHD_YES : MHD_NO;
}

static void on_connection(void *owner, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http *http = owner;
    const struct settings *settings = http->gateway->settings;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        AUTO_FREE struct peer *peer = TAKE(*context);
        event_free(peer->deadline);
        http->connections--;
        http_wake(http); /* a daemon that ran out of descriptors accepts again on its next run */
        return;
    }
    struct peer *peer = *context = xmalloc(sizeof *peer);
    *peer = (struct peer){evtimer_new(http->gateway->loop, on_deadline, connection),
                          ++http->connections > settings->max_connections};
    timer_start(peer->deadline, settings->header_timeout);
    int on = 1;
    setsockopt(socket_of(connection), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket_of(connection), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

static void *on_request_line(void *owner, const char *target, struct MHD_Connection *connection)
{
    struct http *http = owner;
    struct exchange *exchange = exchange_new(http, connection);
    exchange->socket = socket_of(connection);
    exchange->has_nul = target && strstr(target, "%00");
    exchange->is_surplus = peer_of(connection)->is_surplus;
    timer_start(peer_of(connection)->deadline, http->gateway->settings->header_timeout);
    return exchange;
}

static enum MHD_Result on_request(UNUSED void *owner, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **context)
{
    struct exchange *exchange = *context;
    if (exchange->path)
        return exchange_step(exchange, data, size);
    exchange->request.method = exchange->method = xstrdup(method);
    exchange->request.path = exchange->path = xstrdup(path);
    exchange->request.is_old = same(version, MHD_HTTP_VERSION_1_0);
    enum MHD_Result result = exchange_step(exchange, data, size);
    if (exchange->request.token)
        event_del(peer_of(connection)->deadline);
    return result;
}

static void on_completed(void *owner, struct MHD_Connection *connection, void **context,
                         UNUSED enum MHD_RequestTerminationCode code)
{
    const struct http *http = owner;
    struct exchange *exchange = TAKE(*context);
    bool known = exchange && exchange->request.token;
    timer_start(peer_of(connection)->deadline,
                known ? KEEP_ALIVE : http->gateway->settings->header_timeout);
    if (exchange)
        exchange_disconnected(exchange);
}

static void on_work(UNUSED int fd, UNUSED short what, void *argument)
{
    struct http *http = argument;
    MHD_run(http->daemon);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    if (MHD_get_timeout(http->daemon, &milliseconds) == MHD_YES)
        timer_start(http->timer, (double)milliseconds / 1e3);
}

void http_wake(struct http *http)
{
    if (http->readable)
        event_active(http->readable, EV_READ, 0);
}

static int read_keys(struct http *http, struct error *err)
{
    const struct settings *settings = http->gateway->settings;
    if (settings->tls_cert &&
        (file_read(AT_FDCWD, settings->tls_cert, MAX_PEM, &http->certificate, err) < 0 ||
         file_read(AT_FDCWD, settings->tls_key, MAX_PEM, &http->key, err) < 0))
        return error_as(err, ERROR_USAGE);
    return 0;
}

struct http *http_open(struct gateway *gateway, struct error *err)
{
    struct http *http = xmalloc(sizeof *http);
    *http = (struct http){.gateway = gateway, .listener = -1};
    if (read_keys(http, err) < 0 || listener_open(http, err) < 0)
        http_close(&http);
    return http;
}

static struct MHD_Daemon *start_daemon(struct http *http)
{
    const struct settings *settings = http->gateway->settings;
    struct MHD_OptionItem tls[] = {
        {settings->tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         (void *)buffer_view(&http->certificate).data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)buffer_view(&http->key).data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE |
                     (settings->tls_cert ? MHD_USE_TLS : 0);
    /* clang-format off */
    return MHD_start_daemon(flags, 0, on_accept, http, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, take_fd(&http->listener),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT32_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEAD,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)STALL_TIMEOUT,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, http,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
}

int http_start(struct http *http, struct error *err)
{
    const struct settings *settings = http->gateway->settings;
    http->daemon = start_daemon(http);
    if (http->key.data)
        OPENSSL_cleanse(http->key.data, http->key.size);
    if (!http->daemon && settings->tls_cert)
        return error_usage(err,
                           "cannot serve TLS with %s and %s; they must be a certificate and its "
                           "own key, in PEM and without a passphrase",
                           settings->tls_cert, settings->tls_key);
    if (!http->daemon)
        return error_system(err, "cannot start the HTTP server");
    if (!http->loopback && !settings->tls_cert)
        log_warning(NULL, "tokens and data will cross the network in clear text; "
                          "give --tls-cert and --tls-key, or put a TLS proxy in front");

    int fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    http->readable = event_new(http->gateway->loop, fd, EV_READ | EV_PERSIST, on_work, http);
    http->timer = evtimer_new(http->gateway->loop, on_work, http);
    event_add(http->readable, NULL);

    size_t count = 0;
    for (const struct dialect *const *dialect = DIALECTS; *dialect; dialect++) {
        void *state = (*dialect)->start ? (*dialect)->start(http->gateway) : NULL;
        *APPEND(http->states, count) = state;
    }
    return 0;
}

const char *http_url(const struct http *http)
{
    return http->url;
}

void http_cut(struct http *http, const struct token *token)
{
    struct exchange *exchange;
    LIST_FOREACH (exchange, &http->exchanges, peers)
        if (!token || exchange->request.token == token)
            exchange_cut(exchange);
}

bool http_busy(const struct http *http)
{
    const struct exchange *exchange;
    LIST_FOREACH (exchange, &http->exchanges, peers)
        if (exchange->phase != PHASE_NEW && (exchange->cut || !exchange->upgrade))
            return true;
    return false;
}

void http_close(struct http **variable)
{
    AUTO_FREE struct http *http = TAKE(*variable);
    if (!http)
        return;
    if (http->daemon) {
        event_free(TAKE(http->readable));
        event_free(http->timer);
        MHD_run(http->daemon); /* it must see what was resumed before it stops */
        MHD_stop_daemon(http->daemon);
    }
    for (size_t i = 0; http->states && DIALECTS[i]; i++)
        if (DIALECTS[i]->stop)
            DIALECTS[i]->stop(http->states[i]);
    close_fd(&http->listener);
    buffer_free(&http->certificate);
    buffer_free(&http->key);
    free(http->states);
    free(http->url);
}
