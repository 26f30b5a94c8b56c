#include "kernelhost/remote/http_client.h"

#include <event2/buffer.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/json_view.h"
#include "base/timer.h"
#include "base/version.h"
#include "kernelhost/remote/tunnel.h"
#include "kernelhost/remote/upgrade.h"

#define MAX_BODY (128 * MIB)
#define MAX_AUTHORITIES (16 * MIB)
#define TIMEOUT 30L

#define SET(handle, option, value) CURL_CALL(easy_setopt)(handle, CURLOPT_##option, value)

struct server {
    struct event_base *loop;
    char *url;     /* with no slash at its end */
    char *base;    /* the path alone, likewise */
    char *headers; /* for every request */
    bool direct;   /* no proxy may be used */
    int authorities;
    CURLM *transfers;
    struct event *timer;
    LIST_HEAD(, http_call) calls;
};

/* After an upgrade it lives on, out of its caller's sight, for as long as its tunnel does. */
struct http_call {
    LIST_ENTRY(http_call) peers;
    struct server *server;
    http_call_done *done; /* NULL once it has been called */
    void *context;
    CURL *handle;
    struct curl_slist *headers;
    char problem[CURL_ERROR_SIZE];
    struct buffer received;

    struct websocket_token key;
    struct buffer handshake; /* empty unless it upgrades */
    struct tunnel *tunnel;
    struct bufferevent *stream;
};

void http_call_cancel(struct http_call **variable)
{
    AUTO_FREE struct http_call *call = TAKE(*variable);
    if (!call)
        return;
    LIST_REMOVE(call, peers);
    if (call->stream)
        bufferevent_free(call->stream);
    tunnel_free(&call->tunnel);
    CURL_CALL(multi_remove_handle)(call->server->transfers, call->handle);
    CURL_CALL(easy_cleanup)(call->handle);
    CURL_CALL(slist_free_all)(call->headers);
    buffer_free(&call->received);
    buffer_free(&call->handshake);
}

static void explain(const struct http_call *call, const struct response *response,
                    struct error *err)
{
    const char *url = call->server->url;
    struct bytes nested = scan_get(response->body, "error");
    AUTO_FREE char *message = scan_dup(scan_get(nested.data ? nested : response->body, "message"));
    if (response->status == 0)
        error_set(err, "cannot reach %s: %s", url,
                  *call->problem ? call->problem : "no HTTP response came");
    else if (response->status == 401)
        error_set(err, "%s does not accept the token in " TOKEN_VARIABLE, url);
    else
        error_set(err, "%s answered %u: %s", url, response->status,
                  message ? message : "is that a kernelhost server's URL?");
}

static void conclude(struct http_call *call, const struct response *response, const char *advice)
{
    struct error err;
    explain(call, response, &err);
    strncat(err.text, advice, sizeof err.text - 1 - strlen(err.text));
    bool good = call->handshake.size ? response->stream != NULL : response->status / 100 == 2;
    struct http_call last = *call;
    call->received = (struct buffer){0};
    call->done = NULL;
    if (!response->stream || !call->tunnel)
        http_call_cancel(&call);
    last.done(last.context, response, good ? NULL : &err);
    buffer_free(&last.received);
}

static void on_handshake(struct bufferevent *stream, void *argument)
{
    struct http_call *call = argument;
    size_t size = evbuffer_get_length(bufferevent_get_input(stream));
    buffer_commit(&call->received,
                  bufferevent_read(stream, buffer_reserve(&call->received, size), size));
    struct response response = {0};
    enum upgrade_state state =
        upgrade_read_reply(buffer_view(&call->received), call->key, &response);
    if (state == UPGRADE_ACCEPTED)
        response.stream = TAKE(call->stream);
    if (state != UPGRADE_WAITING)
        conclude(call, &response, "");
}

static void on_silence(UNUSED struct bufferevent *stream, UNUSED short what, void *call)
{
    conclude(call, &(struct response){0}, "");
}

/* What the tunnel has passed on can still be read, so a handshake ends by itself. */
static void on_tunnel_closed(void *argument)
{
    struct http_call *call = argument;
    tunnel_free(&call->tunnel);
    if (!call->done)
        http_call_cancel(&call);
}

static bool begin_handshake(struct http_call *call)
{
    int socket;
    call->tunnel = tunnel_new(call->server->loop, call->handle, &socket, on_tunnel_closed, call);
    if (!call->tunnel)
        return false;
    call->stream = bufferevent_socket_new(call->server->loop, socket,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    bufferevent_setcb(call->stream, on_handshake, NULL, on_silence, call);
    bufferevent_set_timeouts(call->stream, &(struct timeval){TIMEOUT}, NULL);
    bufferevent_enable(call->stream, EV_READ);
    bufferevent_write(call->stream, call->handshake.data, call->handshake.size);
    return true;
}

static void on_transferred(struct http_call *call, CURLcode code)
{
    if (code == CURLE_OK && call->handshake.size && begin_handshake(call))
        return;
    long status = 0;
    if (code == CURLE_OK)
        CURL_CALL(easy_getinfo)(call->handle, CURLINFO_RESPONSE_CODE, &status);
    const char *advice =
        code == CURLE_PEER_FAILED_VERIFICATION
            ? "; its certificate is not trusted, so name a private authority in SSL_CERT_FILE"
        : code == CURLE_SSL_CONNECT_ERROR || code == CURLE_GOT_NOTHING ||
                code == CURLE_UNSUPPORTED_PROTOCOL
            ? "; check the port, and http:// against https://"
            : "";
    conclude(call, &(struct response){(unsigned)status, buffer_view(&call->received)}, advice);
}

/* libcurl on the loop: it says which sockets and what time to wait for, and is told of each. */
static void on_activity(int fd, UNUSED short what, void *argument)
{
    struct server *server = argument;
    int count;
    CURL_CALL(multi_socket_action)(server->transfers, fd, 0, &count);
    for (CURLMsg *ended; (ended = CURL_CALL(multi_info_read)(server->transfers, &count));) {
        void *call;
        CURL_CALL(easy_getinfo)(ended->easy_handle, CURLINFO_PRIVATE, &call);
        on_transferred(call, ended->data.result);
    }
}

static int watch_socket(UNUSED CURL *handle, curl_socket_t fd, int wanted, void *argument,
                        void *earlier)
{
    struct server *server = argument;
    if (earlier)
        event_free(earlier);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int events = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event =
        event_new(server->loop, fd, (short)(events | EV_PERSIST), on_activity, server);
    CURL_CALL(multi_assign)(server->transfers, fd, event);
    return event_add(event, NULL);
}

static int watch_clock(UNUSED CURLM *transfers, long milliseconds, void *timer)
{
    if (milliseconds < 0)
        return event_del(timer);
    timer_start(timer, (double)milliseconds / 1000);
    return 0;
}

static size_t receive(char *data, UNUSED size_t one, size_t size, void *received)
{
    buffer_add(received, data, size);
    return buffer_view(received).size <= MAX_BODY ? size : 0;
}

static void compose(struct http_call *call, const struct question *question)
{
    AUTO_FREE char *lines =
        xasprintf("%s%sContent-Type: application/json\r\nExpect:\r\n", call->server->headers,
                  question->headers ? question->headers : "");
    for (char *state, *line = strtok_r(lines, "\r\n", &state); line;
         line = strtok_r(NULL, "\r\n", &state))
        call->headers = CURL_CALL(slist_append)(call->headers, line);
    SET(call->handle, HTTPHEADER, call->headers);
    SET(call->handle, CUSTOMREQUEST, question->method);
    SET(call->handle, POSTFIELDSIZE_LARGE, (curl_off_t)question->body.size);
    SET(call->handle, COPYPOSTFIELDS, question->body.data ? question->body.data : "");
    SET(call->handle, WRITEFUNCTION, receive);
    SET(call->handle, WRITEDATA, &call->received);
    SET(call->handle, LOW_SPEED_LIMIT, question->patient ? 0L : 1L);
    SET(call->handle, LOW_SPEED_TIME, TIMEOUT);
    SET(call->handle, FORBID_REUSE, 1L);
}

struct http_call *http_call_start(struct server *server, const struct question *question,
                                  http_call_done *done, void *context)
{
    struct http_call *call = xmalloc(sizeof *call);
    *call = (struct http_call){.server = server, done, context, CURL_CALL(easy_init)()};
    LIST_INSERT_HEAD(&server->calls, call, peers);
    AUTO_FREE char *url = xasprintf("%s%s", server->url, question->path);
    AUTO_FREE char *target = xasprintf("%s%s", server->base, question->path);
    AUTO_FREE char *authorities = xasprintf("/proc/self/fd/%d", server->authorities);
    SET(call->handle, URL, url);
    SET(call->handle, PRIVATE, call);
    SET(call->handle, ERRORBUFFER, call->problem);
    SET(call->handle, CONNECTTIMEOUT, TIMEOUT);
    SET(call->handle, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(call->handle, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    SET(call->handle, PROXY, server->direct ? "" : NULL);
    if (server->authorities >= 0)
        SET(call->handle, CAINFO, authorities);
    if (getenv("SSL_CERT_DIR"))
        SET(call->handle, CAPATH, getenv("SSL_CERT_DIR"));
    if (question->upgrade) {
        call->key = websocket_key();
        upgrade_request(&call->handshake, target, server->headers, call->key);
        SET(call->handle, CONNECT_ONLY, 1L);
    } else {
        compose(call, question);
    }
    CURL_CALL(multi_add_handle)(server->transfers, call->handle);
    return call;
}

static char *url_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    CURL_CALL(url_get)(url, part, &text, 0);
    char *copy = xstrdup(text ? text : "");
    CURL_CALL(free)(text);
    return copy;
}

static int read_url(struct server *server, const char *token, struct error *err)
{
    if (strpbrk(server->url, "?#@"))
        return error_usage(
            err, "the server's URL takes no query or user name; put the token in " TOKEN_VARIABLE);
    CURLU *url = CURL_CALL(url)();
    CURL_CALL(url_set)(url, CURLUPART_URL, server->url, 0);
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME), *host = url_part(url, CURLUPART_HOST),
                   *port = url_part(url, CURLUPART_PORT), *path = url_part(url, CURLUPART_PATH);
    CURL_CALL(url_cleanup)(url);
    if (!*host || (!same(scheme, "http") && !same(scheme, "https")))
        return error_usage(err, "\"%s\" is not a URL such as https://HOST:8888", server->url);
    server->base = xstrdup(same(path, "/") ? "" : path);
    server->headers = xasprintf(
        "Host: %s%s%s\r\nAuthorization: Bearer %s\r\nUser-Agent: kernelhost/" KERNELHOST_VERSION
        "\r\n",
        host, *port ? ":" : "", port, token);

    /* Over plain HTTP, a proxy would see the token. */
    server->direct = same(scheme, "http") || same(host, "localhost") || same(host, "127.0.0.1") ||
                     same(host, "[::1]");
    return 0;
}

/* A copy, since the caller is about to give up root. */
static int read_authorities(struct server *server, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer pem = {0};
    if (!path || !*path || !starts_with(server->url, "https"))
        return 0;
    if (file_read(AT_FDCWD, path, MAX_AUTHORITIES, &pem, err) < 0)
        return error_wrap(err, "SSL_CERT_FILE");
    server->authorities = memfd_create("authorities", MFD_CLOEXEC);
    return file_write_fd(server->authorities, buffer_view(&pem)) < 0
               ? error_system(err, "cannot copy %s", path)
               : 0;
}

struct server *server_new(struct event_base *loop, const char *url, struct error *err)
{
    const char *token = getenv(TOKEN_VARIABLE);
    if (!token || !*token || strpbrk(token, " \r\n")) {
        error_usage(err, "set " TOKEN_VARIABLE " to one of the server's tokens");
        return NULL;
    }
    if (library_load(CURL_LIBRARY, err) < 0)
        return NULL;
    CURL_CALL(global_init)(CURL_GLOBAL_DEFAULT);
    AUTO(server_free) struct server *server = xmalloc(sizeof *server);
    *server = (struct server){loop, xstrdup(url), .authorities = -1, CURL_CALL(multi_init)(),
                              evtimer_new(loop, on_activity, server)};
    while (ends_with(server->url, "/"))
        *strrchr(server->url, '/') = '\0';
    CURL_CALL(multi_setopt)(server->transfers, CURLMOPT_SOCKETFUNCTION, watch_socket);
    CURL_CALL(multi_setopt)(server->transfers, CURLMOPT_SOCKETDATA, server);
    CURL_CALL(multi_setopt)(server->transfers, CURLMOPT_TIMERFUNCTION, watch_clock);
    CURL_CALL(multi_setopt)(server->transfers, CURLMOPT_TIMERDATA, server->timer);
    bool good = read_url(server, token, err) == 0 &&
                read_authorities(server, getenv("SSL_CERT_FILE"), err) == 0;
    return good ? TAKE(server) : NULL;
}

void server_free(struct server **variable)
{
    AUTO_FREE struct server *server = TAKE(*variable);
    if (!server)
        return;
    for (struct http_call *call = LIST_FIRST(&server->calls), *next; call; call = next) {
        next = LIST_NEXT(call, peers);
        http_call_cancel(&call);
    }
    CURL_CALL(multi_cleanup)(server->transfers);
    event_free(server->timer);
    close_fd(&server->authorities);
    free(server->url);
    free(server->base);
    free(server->headers);
}
