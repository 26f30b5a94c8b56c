
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/http/exchange.h"
#include "kernelhost/gateway/http/tls.h"

#define MAX_HEAD (32 * KIB) /* also each connection's buffer */
#define STALL_TIMEOUT 120   /* of a body or a reply that does not move */

static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *http, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *peer = peer_new(http, socket_of(connection));
    } else {
        peer_free(TAKE(*peer));
        http_wake(http); /* a daemon that ran out of descriptors accepts again on its next run */
    }
}

static void *on_request_line(void *http, const char *target, struct MHD_Connection *connection)
{
    struct exchange *exchange = exchange_new(http, connection);
    exchange->has_nul = target && strstr(target, "%00");
    peer_begin(peer_of(connection), exchange);
    return exchange;
}

static enum MHD_Result on_request(UNUSED void *http, UNUSED struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **context)
{
    struct exchange *exchange = *context;
    if (!exchange->path) {
        exchange->request.method = exchange->method = xstrdup(method);
        exchange->request.path = exchange->path = xstrdup(path);
        exchange->request.is_old = same(version, MHD_HTTP_VERSION_1_0);
    }
    return exchange_step(exchange, data, size);
}

static void on_completed(UNUSED void *http, struct MHD_Connection *connection, void **context,
                         UNUSED enum MHD_RequestTerminationCode code)
{
    struct exchange *exchange = TAKE(*context);
    peer_end(peer_of(connection));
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

struct http *http_open(const struct settings *settings, struct error *err)
{
    struct http *http = xmalloc(sizeof *http);
    *http = (struct http){.settings = settings, .listener = -1};
    if ((settings->tls_cert &&
         !(http->tls = tls_new(settings->tls_cert, settings->tls_key, err))) ||
        listener_open(http, err) < 0)
        http_close(&http);
    return http;
}

static struct MHD_Daemon *start_daemon(struct http *http)
{
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE |
                     (http->tls ? MHD_USE_NO_LISTEN_SOCKET : 0);
    struct MHD_OptionItem listener[] = {
        {http->tls ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET,
         http->tls ? -1 : take_fd(&http->listener)},
        {MHD_OPTION_END},
    };
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, http,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT32_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEAD,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)STALL_TIMEOUT,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, http,
        MHD_OPTION_ARRAY, listener,
        MHD_OPTION_END);
    /* clang-format on */
}

static void on_tls_client(void *owner, int socket, const struct sockaddr *address, socklen_t size)
{
    struct http *http = owner;
    MHD_add_connection(http->daemon, socket, address, size); /* which closes it if it fails */
    http_wake(http);
}

int http_start(struct http *http, const struct http_service *service, struct error *err)
{
    http->service = *service;
    share_init(&http->strangers, service->workers);
    http->daemon = start_daemon(http);
    if (!http->daemon)
        return error_system(err, "cannot start the HTTP server");
    if (!http->loopback && !http->tls)
        log_warning(NULL, "tokens and data will cross the network in clear text; "
                          "give --tls-cert and --tls-key, or put a TLS proxy in front");

    int fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    http->readable = event_new(service->loop, fd, EV_READ | EV_PERSIST, on_work, http);
    http->timer = evtimer_new(service->loop, on_work, http);
    event_add(http->readable, NULL);
    if (http->tls)
        tls_serve(http->tls, service->loop, take_fd(&http->listener), on_tls_client, http);

    http->states = xcalloc(service->dialect_count, sizeof *http->states);
    for (size_t i = 0; i < service->dialect_count; i++)
        if (service->dialects[i]->start)
            http->states[i] = service->dialects[i]->start(service->gateway);
    return 0;
}

const char *http_url(const struct http *http)
{
    return http->url;
}

void http_drain(struct http *http)
{
    http->draining = true;
}

void http_cut(struct http *http, const struct token *token)
{
    struct exchange *exchange;
    LIST_FOREACH (exchange, &http->exchanges, peers) {
        const struct token *used = exchange->request.token;
        if (!token || used == token || (used && used->parent == token))
            exchange_cut(exchange);
    }
}

bool http_busy(const struct http *http)
{
    const struct exchange *exchange;
    LIST_FOREACH (exchange, &http->exchanges, peers)
        if (exchange->phase != PHASE_NEW && (exchange->cut || !exchange->upgrade))
            return true;
    return http->tls && tls_busy(http->tls);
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
    for (size_t i = 0; http->states && i < http->service.dialect_count; i++)
        if (http->service.dialects[i]->stop)
            http->service.dialects[i]->stop(http->states[i]);
    close_fd(&http->listener);
    tls_free(&http->tls);
    free(http->states);
    free(http->url);
}
