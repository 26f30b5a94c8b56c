#include <arpa/inet.h>
#include <netdb.h>

#include "kernelhost/gateway/http/exchange.h"

struct bytes host_without_port(struct bytes authority)
{
    bool bracketed = bytes_start_with(authority, "[");
    struct bytes rest = bytes_after(authority, bracketed), host = BYTES("");
    bytes_split(&rest, bracketed ? ']' : ':', &host);
    return host;
}

bool host_is_address(struct bytes host)
{
    AUTO_FREE char *text = bytes_dup(host);
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static void free_addresses(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(*addresses);
}

/* HOST:PORT, [IPv6]:PORT, or a port alone for loopback. */
static struct addrinfo *resolve(const char *listen, struct error *err)
{
    const char *colon = strrchr(listen, ':'), *port = colon ? colon + 1 : listen;
    struct bytes given = colon ? host_without_port(bytes_of(listen)) : BYTES("127.0.0.1");
    AUTO_FREE char *host = bytes_dup(given);
    if (!*host || !*port || port[strspn(port, "0123456789")] || strtod(port, NULL) > UINT16_MAX) {
        error_usage(err, "write it as HOST:PORT, such as " DEFAULT_LISTEN " or [::1]:8888");
        return NULL;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found = NULL;
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        error_usage(err, "%s", gai_strerror(failure));
    return found;
}

static int bind_to(const struct addrinfo *address, struct error *err)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return take_fd(&fd);
    if (errno == EADDRINUSE)
        return error_usage(err, "another program has that port; choose one with --listen");
    return error_usage(err, "%s", strerror(errno));
}

static int describe(struct http *http, struct error *err)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(http->listener, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_system(err, "cannot read the socket's address");
    const struct settings *settings = http->settings;
    bool six = address.ss_family == AF_INET6;
    http->loopback = starts_with(host, "127.") || same(host, "::1");
    http->url =
        xasprintf("%s://%s%s%s:%s%s", settings->tls_cert ? "https" : "http", six ? "[" : "", host,
                  six ? "]" : "", port, settings->base_path ? settings->base_path : "");
    return 0;
}

int listener_open(struct http *http, struct error *err)
{
    const char *listen = http->settings->listen;
    AUTO(free_addresses) struct addrinfo *address = resolve(listen, err);
    if (!address || (http->listener = bind_to(address, err)) < 0 || describe(http, err) < 0)
        return error_wrap(err, "cannot listen on %s", listen);
    return 0;
}
