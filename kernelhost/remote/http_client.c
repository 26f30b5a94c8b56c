#include "kernelhost/remote/http_client.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <strings.h>

#include "base/json_view.h"
#include "base/version.h"
#include "protocol/websocket.h"
#include "protocol/websocket_framing.h"

#define MAX_HEAD (64 * KIB)
#define MAX_BODY (128 * MIB)

static const struct timeval TIMEOUT = {30};

struct server {
    struct event_base *loop;
    char *url, *authority, *host, *port, *base, *token;
    SSL_CTX *tls; /* NULL for http */
};

struct http_call {
    struct server *server;
    http_call_done *done;
    void *context;
    bool patient;
    struct websocket_token key; /* empty without an upgrade */
    struct buffer request, received;
    struct addrinfo *addresses, *next;
    struct bufferevent *stream;
    bool connected;
    struct event *failing; /* carries `failure` to the loop */
    struct error failure;
};

/* Whether the text can go into a request's head as it is. */
static bool visible_ascii(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

static int parse_url(struct server *server, const char *url, struct error *err)
{
    bool secure = starts_with(url, "https://");
    if (strpbrk(url, "?#@"))
        return error_usage(err, "the server's URL takes no query or user name; put the token "
                                "in " TOKEN_VARIABLE);
    if ((!secure && !starts_with(url, "http://")) || !visible_ascii(url))
        return error_usage(err, "\"%s\" is not a URL such as https://HOST:8888", url);

    const char *authority = strstr(url, "//") + 2;
    server->authority = xstrndup(authority, strcspn(authority, "/"));
    server->base = xstrdup(authority + strlen(server->authority));
    while (ends_with(server->base, "/"))
        *strrchr(server->base, '/') = '\0';

    bool bracketed = authority[0] == '[';
    const char *host = server->authority + bracketed;
    server->host = xstrndup(host, strcspn(host, bracketed ? "]" : ":"));
    const char *colon = strchr(host + strlen(server->host), ':');
    server->port = xstrdup(colon ? colon + 1 : secure ? "443" : "80");
    if (!*server->host)
        return error_usage(err, "\"%s\" names no host", url);
    if (secure && (!(server->tls = SSL_CTX_new(TLS_client_method())) ||
                   !SSL_CTX_set_min_proto_version(server->tls, TLS1_2_VERSION) ||
                   !SSL_CTX_set_default_verify_paths(server->tls)))
        return error_set(err, "cannot set up TLS");
    return 0;
}

struct server *server_new(struct event_base *loop, const char *url, struct error *err)
{
    const char *token = getenv(TOKEN_VARIABLE);
    if (!token || !*token || !visible_ascii(token)) {
        error_usage(err, "set " TOKEN_VARIABLE " to one of the server's tokens");
        return NULL;
    }
    struct server *server = xmalloc(sizeof *server);
    *server = (struct server){.loop = loop, .url = xstrdup(url), .token = xstrdup(token)};
    if (parse_url(server, url, err) < 0)
        server_free(&server);
    return server;
}

void server_free(struct server **variable)
{
    struct server *server = TAKE(*variable);
    if (!server)
        return;
    SSL_CTX_free(server->tls);
    free(server->url);
    free(server->authority);
    free(server->host);
    free(server->port);
    free(server->base);
    free(server->token);
    free(server);
}

void http_call_cancel(struct http_call **variable)
{
    struct http_call *http = TAKE(*variable);
    if (!http)
        return;
    if (http->stream)
        bufferevent_free(http->stream);
    if (http->addresses)
        freeaddrinfo(http->addresses);
    event_free(http->failing);
    buffer_free(&http->request);
    buffer_free(&http->received);
    free(http);
}

static void conclude(struct http_call *http, const struct response *response, bool good)
{
    struct http_call last = *http;
    http->received = (struct buffer){0};
    http_call_cancel(&http);
    last.done(last.context, response, good ? NULL : &last.failure);
    buffer_free(&last.received);
}

static void on_failing(UNUSED int fd, UNUSED short what, void *http)
{
    conclude(http, &(struct response){0}, false);
}

static void fail(struct http_call *http, const char *why)
{
    error_set(&http->failure, "cannot reach %s: %s", http->server->url, why);
    if (http->stream)
        bufferevent_free(TAKE(http->stream));
    event_active(http->failing, EV_TIMEOUT, 0);
}

static struct bytes header_of(struct bytes head, const char *name)
{
    for (struct bytes line, key; bytes_split(&head, '\n', &line);)
        if (bytes_split(&line, ':', &key) && key.size == strlen(name) &&
            strncasecmp(key.data, name, key.size) == 0)
            return bytes_trim(line);
    return NO_BYTES;
}

static void explain_refusal(struct http_call *http, const struct response *response)
{
    struct bytes nested = scan_get(response->body, "error");
    AUTO_FREE char *message = scan_dup(scan_get(nested.data ? nested : response->body, "message"));
    if (response->status == 401)
        error_set(&http->failure, "%s does not accept the token in " TOKEN_VARIABLE,
                  http->server->url);
    else
        error_set(&http->failure, "%s answered %u: %s", http->server->url, response->status,
                  message ? message : "is that a kernelhost server's URL?");
}

/* RFC 6455, 4.1. We offer no extension and one subprotocol. */
static bool accepts_upgrade(const struct http_call *http, struct bytes head)
{
    struct bytes protocol = header_of(head, "Sec-WebSocket-Protocol");
    return websocket_lists(header_of(head, "Upgrade"), "websocket") &&
           websocket_lists(header_of(head, "Connection"), "upgrade") &&
           bytes_is(header_of(head, "Sec-WebSocket-Accept"),
                    websocket_accept(http->key.text).text) &&
           header_of(head, "Sec-WebSocket-Extensions").size == 0 &&
           (!protocol.data || bytes_is(protocol, FRAMING_V1_NAME));
}

/* Concludes the call if the response is whole. `ended` says that no more will come. */
static void examine(struct http_call *http, bool ended)
{
    struct bytes all = buffer_view(&http->received);
    const char *gap = memmem(all.data, MIN(all.size, MAX_HEAD), "\r\n\r\n", 4);
    if (!gap || !bytes_start_with(all, "HTTP/1.")) {
        if (gap || ended || all.size > MAX_HEAD)
            fail(http, "no HTTP response came; check the port, and http:// against https://");
        return;
    }
    struct bytes head = bytes_first(all, (size_t)(gap - all.data));
    struct bytes length = header_of(head, "Content-Length");
    struct response response = {.status =
                                    (unsigned)strtoul(all.data + strlen("HTTP/1.1"), NULL, 10),
                                .body = bytes_after(all, head.size + 4)};
    bool upgrading = http->key.text[0];
    if (upgrading && response.status == 101 && accepts_upgrade(http, head)) {
        response.v1 = bytes_is(header_of(head, "Sec-WebSocket-Protocol"), FRAMING_V1_NAME);
        response.stream = TAKE(http->stream);
        conclude(http, &response, true);
    } else if (length.data ? response.body.size >= strtoull(length.data, NULL, 10)
                           : ended || upgrading || response.status == 204) {
        explain_refusal(http, &response);
        conclude(http, &response, !upgrading && response.status / 100 == 2);
    } else if (ended || response.body.size > MAX_BODY) {
        fail(http, ended ? "the response was cut short" : "the response is too large");
    }
}

static void on_readable(struct bufferevent *stream, void *argument)
{
    struct http_call *http = argument;
    size_t size = evbuffer_get_length(bufferevent_get_input(stream));
    buffer_commit(&http->received,
                  bufferevent_read(stream, buffer_reserve(&http->received, size), size));
    examine(http, false);
}

static void dial(struct http_call *http);

static void fail_to_connect(struct http_call *http, int cause)
{
    SSL *tls = http->server->tls ? bufferevent_openssl_get_ssl(http->stream) : NULL;
    if (tls && SSL_get_verify_result(tls) != X509_V_OK) {
        AUTO_FREE char *why = xasprintf(
            "its certificate is not trusted (%s); name a private authority in SSL_CERT_FILE",
            X509_verify_cert_error_string(SSL_get_verify_result(tls)));
        fail(http, why);
    } else if (http->next) {
        bufferevent_free(TAKE(http->stream));
        dial(http);
    } else {
        fail(http, cause ? strerror(cause) : "the TLS handshake failed; does it serve https?");
    }
}

static void on_event(struct bufferevent *stream, short what, void *argument)
{
    struct http_call *http = argument;
    if (what & BEV_EVENT_CONNECTED) {
        http->connected = true;
        setsockopt(bufferevent_getfd(stream), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        bufferevent_set_timeouts(stream, http->patient ? NULL : &TIMEOUT, &TIMEOUT);
        bufferevent_write(stream, http->request.data, http->request.size);
    } else if (!http->connected) {
        fail_to_connect(http, what & BEV_EVENT_TIMEOUT ? ETIMEDOUT : errno);
    } else if (what & BEV_EVENT_TIMEOUT) {
        fail(http, strerror(ETIMEDOUT));
    } else {
        examine(http, true);
    }
}

static struct bufferevent *stream_new(const struct server *server)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    if (!server->tls)
        return bufferevent_socket_new(server->loop, -1, options);
    SSL *tls = SSL_new(server->tls);
    if (!tls || !SSL_set1_host(tls, server->host))
        abort();
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_set_tlsext_host_name(tls, server->host);
    return bufferevent_openssl_socket_new(server->loop, -1, tls, BUFFEREVENT_SSL_CONNECTING,
                                          options);
}

/* Tries the next of the host's addresses. */
static void dial(struct http_call *http)
{
    const struct addrinfo *address = http->next;
    http->next = address->ai_next;
    http->stream = stream_new(http->server);
    bufferevent_setcb(http->stream, on_readable, NULL, on_event, http);
    bufferevent_set_timeouts(http->stream, &TIMEOUT, &TIMEOUT);
    bufferevent_enable(http->stream, EV_READ);
    if (bufferevent_socket_connect(http->stream, address->ai_addr, (int)address->ai_addrlen) < 0)
        fail_to_connect(http, errno);
}

/* HTTP/1.0 where it will do, since its responses are never chunked. */
static void compose(struct http_call *http, const struct question *question)
{
    const struct server *server = http->server;
    struct buffer *out = &http->request;
    buffer_printf(out, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n", question->method, server->base,
                  question->path, question->upgrade, server->authority);
    buffer_printf(out, "User-Agent: kernelhost/" KERNELHOST_VERSION "\r\n");
    buffer_printf(out, "Authorization: Bearer %s\r\n%s", server->token,
                  question->headers ? question->headers : "");
    if (question->upgrade) {
        http->key = websocket_key();
        buffer_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
        buffer_printf(out, "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
                      http->key.text);
        buffer_printf(out, "Sec-WebSocket-Protocol: " FRAMING_V1_NAME "\r\n\r\n");
    } else {
        buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                      question->body.size);
        buffer_add_bytes(out, question->body);
    }
}

struct http_call *http_call_start(struct server *server, const struct question *question,
                                  http_call_done *done, void *context)
{
    struct http_call *http = xmalloc(sizeof *http);
    *http = (struct http_call){
        .server = server,
        .done = done,
        .context = context,
        .patient = question->patient,
        .failing = evtimer_new(server->loop, on_failing, http),
    };
    compose(http, question);
    int code = getaddrinfo(server->host, server->port,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &http->addresses);
    http->next = http->addresses;
    if (code == 0)
        dial(http);
    else
        fail(http, gai_strerror(code));
    return http;
}
