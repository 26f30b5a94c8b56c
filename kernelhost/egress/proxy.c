/*
 * A connection reads a head, unless its listener has a fixed target. Then it looks up the name,
 * connects to a checked address, and relays.
 */
#include "kernelhost/egress/proxy.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "kernelhost/egress/forward.h"
#include "kernelhost/egress/proxy_request.h"
#include "kernelhost/egress/resolver.h"

#define MAX_CONNECTIONS 64 /* more wait in the listener's backlog */
#define MAX_HEAD (32 * KIB)
#define MAX_BUFFERED (128 * KIB) /* each way; past it the sender waits */

static const struct timeval HEAD_TIMEOUT = {30}, CONNECT_TIMEOUT = {10};

struct tunnel {
    LIST_ENTRY(tunnel) links;
    struct proxy *proxy;
    struct bufferevent *client, *server;
    struct event *lookup;
    struct endpoint target;
    bool is_plain;              /* from --allow-tcp: the client knows of no proxy */
    struct buffer head;         /* for the server; empty for CONNECT */
    struct resolution resolved; /* only the addresses that passed the check */
    size_t tried;
    bool client_ended, server_ended; /* it will send no more */
};

struct entrance {
    struct proxy *proxy;
    struct evconnlistener *listener;
    struct endpoint target; /* with no port for the HTTP proxy */
};

struct proxy {
    struct event_base *loop;
    struct entrance *entrances;
    size_t entrance_count;
    struct strings rules; /* of both kinds, since either lets the same bytes through */
    char *failure;
    proxy_auditor *audit;
    void *context;
    LIST_HEAD(, tunnel) tunnels;
    size_t count;
};

static void end_lookup(struct tunnel *tunnel)
{
    if (!tunnel->lookup)
        return;
    AUTO_CLOSE int socket = event_get_fd(tunnel->lookup);
    event_free(TAKE(tunnel->lookup));
}

static void set_accepting(struct proxy *proxy, bool accepting)
{
    for (size_t i = 0; i < proxy->entrance_count; i++)
        (accepting ? evconnlistener_enable : evconnlistener_disable)(proxy->entrances[i].listener);
}

static void tunnel_free(struct tunnel *tunnel)
{
    if (tunnel->proxy->count-- == MAX_CONNECTIONS)
        set_accepting(tunnel->proxy, true);
    LIST_REMOVE(tunnel, links);
    end_lookup(tunnel);
    bufferevent_free(tunnel->client);
    if (tunnel->server)
        bufferevent_free(tunnel->server);
    buffer_free(&tunnel->head);
    free(tunnel);
}

static void close_on_event(UNUSED struct bufferevent *side, UNUSED short what, void *tunnel)
{
    tunnel_free(tunnel);
}

static void discard_input(struct bufferevent *side, UNUSED void *tunnel)
{
    evbuffer_drain(bufferevent_get_input(side), SIZE_MAX);
}

static void end_output(struct bufferevent *side, UNUSED void *tunnel)
{
    shutdown(bufferevent_getfd(side), SHUT_WR);
}

/* The reason is also the status line's, which is all that most clients show of a failed CONNECT. */
PRINTF(3, 4) static void refuse(struct tunnel *tunnel, int status, const char *format, ...)
{
    AUTO_BUFFER struct buffer reason = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&reason, format, arguments);
    va_end(arguments);
    if (tunnel->is_plain) {
        free(tunnel->proxy->failure);
        tunnel->proxy->failure = buffer_take(&reason);
        end_output(tunnel->client, NULL);
    } else {
        evbuffer_add_printf(bufferevent_get_output(tunnel->client),
                            "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                            "Connection: close\r\n\r\n%s\n",
                            status, reason.data, reason.size + 1, reason.data);
    }
    /* Closing with a body unread would reset the connection, and lose the reason. */
    discard_input(tunnel->client, tunnel);
    bufferevent_setcb(tunnel->client, discard_input, end_output, close_on_event, tunnel);
    bufferevent_enable(tunnel->client, EV_READ);
}

static void pump(struct bufferevent *from, bool ended, struct bufferevent *to)
{
    struct evbuffer *output = bufferevent_get_output(to);
    evbuffer_add_buffer(output, bufferevent_get_input(from));
    if (ended && !evbuffer_get_length(output))
        end_output(to, NULL);
    else if (ended || evbuffer_get_length(output) >= MAX_BUFFERED)
        bufferevent_disable(from, EV_READ);
    else
        bufferevent_enable(from, EV_READ);
}

static void relay(UNUSED struct bufferevent *side, void *argument)
{
    struct tunnel *tunnel = argument;
    pump(tunnel->client, tunnel->client_ended, tunnel->server);
    pump(tunnel->server, tunnel->server_ended, tunnel->client);
    if (tunnel->client_ended && tunnel->server_ended &&
        !evbuffer_get_length(bufferevent_get_output(tunnel->client)) &&
        !evbuffer_get_length(bufferevent_get_output(tunnel->server)))
        tunnel_free(tunnel);
}

static void on_relay_event(struct bufferevent *side, short what, void *argument)
{
    struct tunnel *tunnel = argument;
    if (!(what & BEV_EVENT_READING)) {
        tunnel_free(tunnel);
        return;
    }
    *(side == tunnel->client ? &tunnel->client_ended : &tunnel->server_ended) = true;
    relay(side, tunnel);
}

static void start_relay(struct tunnel *tunnel)
{
    static const char ESTABLISHED[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    /* A database connection may lie idle for hours, and a firewall on the way would forget it. */
    setsockopt(bufferevent_getfd(tunnel->server), SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    if (tunnel->head.size)
        bufferevent_write(tunnel->server, tunnel->head.data, tunnel->head.size);
    else if (!tunnel->is_plain)
        bufferevent_write(tunnel->client, ESTABLISHED, strlen(ESTABLISHED));
    struct bufferevent *sides[] = {tunnel->client, tunnel->server};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        setsockopt(bufferevent_getfd(sides[i]), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        bufferevent_set_timeouts(sides[i], NULL, NULL);
        bufferevent_setcb(sides[i], relay, relay, on_relay_event, tunnel);
    }
    relay(NULL, tunnel);
}

static void connect_next(struct tunnel *tunnel, int failure);

static void on_connect(UNUSED struct bufferevent *server, short what, void *tunnel)
{
    if (what & BEV_EVENT_CONNECTED)
        start_relay(tunnel);
    else
        connect_next(tunnel, what & BEV_EVENT_TIMEOUT ? ETIMEDOUT : errno);
}

static int connect_to(struct bufferevent *server, const struct in6_addr *address, unsigned port)
{
    struct sockaddr_in ipv4 = {AF_INET, htons((uint16_t)port), {address->s6_addr32[3]}};
    struct sockaddr_in6 ipv6 = {AF_INET6, htons((uint16_t)port), .sin6_addr = *address};
    if (IN6_IS_ADDR_V4MAPPED(address))
        return bufferevent_socket_connect(server, (struct sockaddr *)&ipv4, sizeof ipv4);
    return bufferevent_socket_connect(server, (struct sockaddr *)&ipv6, sizeof ipv6);
}

static void connect_next(struct tunnel *tunnel, int failure)
{
    const struct endpoint *target = &tunnel->target;
    for (;; failure = errno) {
        if (tunnel->server)
            bufferevent_free(TAKE(tunnel->server));
        if (tunnel->tried == tunnel->resolved.count)
            break;
        tunnel->server = bufferevent_socket_new(tunnel->proxy->loop, -1,
                                                BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
        bufferevent_setcb(tunnel->server, NULL, NULL, on_connect, tunnel);
        bufferevent_set_timeouts(tunnel->server, NULL, &CONNECT_TIMEOUT);
        if (connect_to(tunnel->server, &tunnel->resolved.addresses[tunnel->tried++],
                       target->port) == 0)
            return;
    }
    refuse(tunnel, 502, "kernelhost cannot reach %s port %u: %s", target->host, target->port,
           strerror(failure));
}

static char *as_rule(const char *host, unsigned port)
{
    return xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

static void refuse_address(struct tunnel *tunnel, const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr32[3], text, sizeof text);
    else
        inet_ntop(AF_INET6, address, text, sizeof text);
    AUTO_FREE char *rule = as_rule(text, tunnel->target.port);
    refuse(tunnel, 403, "%s is at a private address; kernelhost also needs --allow-%s %s",
           tunnel->target.host, tunnel->is_plain ? "tcp" : "host", rule);
}

static void on_resolved(int socket, UNUSED short what, void *argument)
{
    struct tunnel *tunnel = argument;
    struct proxy *proxy = tunnel->proxy;
    const struct endpoint *target = &tunnel->target;
    struct resolution found;
    if (packet_receive(socket, &found, sizeof found, NULL) != sizeof found)
        found = (struct resolution){EAI_FAIL};
    end_lookup(tunnel);
    for (size_t i = 0; i < found.count; i++)
        if (egress_allows_address(&proxy->rules, &found.addresses[i], target->port))
            tunnel->resolved.addresses[tunnel->resolved.count++] = found.addresses[i];
    if (!found.count)
        refuse(tunnel, 502, "kernelhost cannot resolve %s: %s", target->host,
               gai_strerror(found.failure));
    else if (!tunnel->resolved.count)
        refuse_address(tunnel, &found.addresses[0]);
    else
        connect_next(tunnel, 0);
    proxy->audit(proxy->context, target->host, target->port,
                 !found.count || tunnel->resolved.count);
}

static void judge(struct tunnel *tunnel)
{
    struct proxy *proxy = tunnel->proxy;
    const struct endpoint *target = &tunnel->target;
    /* Before any lookup, which would itself carry data out. */
    if (!egress_allows_endpoint(&proxy->rules, target)) {
        AUTO_FREE char *rule = as_rule(target->host, target->port);
        refuse(tunnel, 403, "%s is not allowed; kernelhost needs --allow-host %s", rule, rule);
        proxy->audit(proxy->context, target->host, target->port, false);
        return;
    }
    int socket = resolver_start(target);
    if (socket < 0) {
        refuse(tunnel, 503, "kernelhost cannot start a name lookup");
        return;
    }
    /* A client that leaves now goes unnoticed, so MAX_CONNECTIONS bounds the lookups too. */
    bufferevent_disable(tunnel->client, EV_READ);
    tunnel->lookup = event_new(proxy->loop, socket, EV_READ, on_resolved, tunnel);
    event_add(tunnel->lookup, NULL);
}

static void read_head(struct bufferevent *client, void *argument)
{
    struct tunnel *tunnel = argument;
    struct evbuffer *input = bufferevent_get_input(client);
    ssize_t end = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;
    if (end < 0) {
        if (evbuffer_get_length(input) >= MAX_HEAD)
            refuse(tunnel, 431, "The request's headers are too large for kernelhost's proxy");
        return;
    }
    struct bytes head = {(const char *)evbuffer_pullup(input, end + 4), (size_t)end + 4};
    bool valid = proxy_request_parse(head, &tunnel->target, &tunnel->head);
    evbuffer_drain(input, head.size);
    if (valid)
        judge(tunnel);
    else
        refuse(tunnel, 400, "kernelhost's proxy takes CONNECT HOST:PORT or an http:// URL");
}

static void on_accept(UNUSED struct evconnlistener *listener, int socket,
                      UNUSED struct sockaddr *address, UNUSED int size, void *argument)
{
    const struct entrance *entrance = argument;
    struct proxy *proxy = entrance->proxy;
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    tunnel->proxy = proxy;
    tunnel->target = entrance->target;
    tunnel->is_plain = entrance->target.port;
    LIST_INSERT_HEAD(&proxy->tunnels, tunnel, links);
    if (++proxy->count == MAX_CONNECTIONS)
        set_accepting(proxy, false);
    tunnel->client = bufferevent_socket_new(proxy->loop, socket, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(tunnel->client, read_head, NULL, close_on_event, tunnel);
    bufferevent_set_timeouts(tunnel->client, &HEAD_TIMEOUT, NULL);
    if (tunnel->is_plain)
        judge(tunnel);
    else
        bufferevent_enable(tunnel->client, EV_READ);
}

struct proxy *proxy_open(struct event_base *loop, struct descriptors *listeners,
                         const struct strings *hosts, const struct strings *tcp,
                         proxy_auditor *audit, void *context)
{
    struct forwards forwards;
    forwards_list(tcp, &forwards);
    size_t first_forward = hosts->count > 0;
    size_t count = MIN(listeners->count, first_forward + forwards.count);
    struct proxy *proxy = xmalloc(sizeof *proxy);
    *proxy = (struct proxy){loop, xcalloc(count, sizeof *proxy->entrances), count, .audit = audit,
                            .context = context};
    strings_extend(&proxy->rules, hosts);
    strings_extend(&proxy->rules, tcp);
    for (size_t i = 0; i < count; i++) {
        struct entrance *entrance = &proxy->entrances[i];
        entrance->proxy = proxy;
        if (i >= first_forward)
            entrance->target = forwards.items[i - first_forward].target;
        evutil_make_socket_nonblocking(listeners->fds[i]);
        entrance->listener = evconnlistener_new(loop, on_accept, entrance,
                                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
                                                take_fd(&listeners->fds[i]));
    }
    return proxy;
}

char *proxy_take_failure(struct proxy *proxy)
{
    return TAKE(proxy->failure);
}

void proxy_free(struct proxy **pointer)
{
    AUTO_FREE struct proxy *proxy = TAKE(*pointer);
    if (!proxy)
        return;
    for (struct tunnel *next, *tunnel = LIST_FIRST(&proxy->tunnels); tunnel; tunnel = next) {
        next = LIST_NEXT(tunnel, links);
        tunnel_free(tunnel);
    }
    for (size_t i = 0; i < proxy->entrance_count; i++)
        evconnlistener_free(proxy->entrances[i].listener);
    free(proxy->entrances);
    free(proxy->failure);
    strings_free(&proxy->rules);
}
