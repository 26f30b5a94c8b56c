#include "sandbox/openings.h"

#include <arpa/inet.h>
#include <limits.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#define WATCHED_EVENTS (IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_MOVED_FROM | IN_ONLYDIR)

/* One packet. All but a folder come with a descriptor. */
struct opening {
    enum {
        OPENING_LISTENER,
        OPENING_MEMINFO,
        OPENING_INOTIFY,
        OPENING_FOLDER
    } kind;
    int watch;
    char text[3 * PATH_MAX]; /* the folder, a NUL and the note; sent only as far as it is used */
};

static int send_descriptor(int socket, int kind, int fd)
{
    return packet_send(socket, &kind, sizeof kind, &(struct descriptors){{fd}, 1});
}

/* Makes any address one of the jail's own. */
static int add_to_loopback(int socket, const struct in6_addr *address, size_t alias)
{
    if (!IN6_IS_ADDR_V4MAPPED(address)) {
        struct in6_ifreq request = {*address, 128, (int)if_nametoindex("lo")};
        return ioctl(socket, SIOCSIFADDR, &request) < 0 && errno != EEXIST ? -1 : 0;
    }
    if (address->s6_addr[12] == IN_LOOPBACKNET)
        return 0;
    struct ifreq request = {0};
    struct sockaddr_in ipv4 = {AF_INET, .sin_addr = {address->s6_addr32[3]}};
    snprintf(request.ifr_name, sizeof request.ifr_name, "lo:%u", (unsigned)alias);
    memcpy(&request.ifr_addr, &ipv4, sizeof ipv4);
    if (ioctl(socket, SIOCSIFADDR, &request) < 0)
        return -1;
    ipv4.sin_addr.s_addr = INADDR_BROADCAST;
    memcpy(&request.ifr_netmask, &ipv4, sizeof ipv4);
    return ioctl(socket, SIOCSIFNETMASK, &request);
}

static int listen_at(const struct jail_port *at, size_t index)
{
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&at->address);
    struct sockaddr_in ipv4 = {AF_INET, htons(at->port), {at->address.s6_addr32[3]}};
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(at->port), .sin6_addr = at->address};
    AUTO_CLOSE int listener = socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* A new IPv6 address is tentative for a moment, and cannot otherwise be bound. */
    if (listener < 0 || add_to_loopback(listener, &at->address, index) < 0 ||
        setsockopt(listener, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        (is_ipv4 ? bind(listener, (struct sockaddr *)&ipv4, sizeof ipv4)
                 : bind(listener, (struct sockaddr *)&ipv6, sizeof ipv6)) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return -1;
    return take_fd(&listener);
}

static int send_watches(int socket, const struct jail_plan *plan)
{
    AUTO_CLOSE int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    for (size_t i = 0; i < plan->watch_count; i++) {
        const struct jail_watch *watch = &plan->watches[i];
        struct opening opening = {OPENING_FOLDER,
                                  inotify_add_watch(inotify, watch->folder, WATCHED_EVENTS)};
        int size =
            snprintf(opening.text, sizeof opening.text, "%s%c%s", watch->folder, '\0', watch->note);
        size_t used = offsetof(struct opening, text) + MIN((size_t)size, sizeof opening.text);
        if (packet_send(socket, &opening, used, NULL) < 0)
            return -1;
    }
    return inotify < 0 ? 0 : send_descriptor(socket, OPENING_INOTIFY, inotify);
}

int jail_openings_make(const struct jail_plan *plan, int meminfo, struct error *err)
{
    int pair[2];
    if (packet_pair(pair) < 0)
        return error_system(err, "cannot create a socket");
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    for (size_t i = 0; i < plan->port_count; i++) {
        AUTO_CLOSE int listener = listen_at(&plan->ports[i], i);
        if (listener < 0 || send_descriptor(ours, OPENING_LISTENER, listener) < 0)
            return error_system(err, "cannot listen on port %u in the jail", plan->ports[i].port);
    }
    if ((meminfo >= 0 && send_descriptor(ours, OPENING_MEMINFO, meminfo) < 0) ||
        (plan->watch_count && send_watches(ours, plan) < 0))
        return error_system(err, "cannot hand the jail's descriptors out");
    return take_fd(&theirs);
}

static void store(struct jail_openings *openings, const struct opening *opening, int fd)
{
    switch (opening->kind) {
    case OPENING_LISTENER:
        descriptors_add(&openings->listeners, fd);
        break;
    case OPENING_MEMINFO:
        openings->meminfo = fd;
        break;
    case OPENING_INOTIFY:
        openings->inotify = fd;
        break;
    case OPENING_FOLDER:
        *APPEND(openings->watched, openings->watched_count) = (struct watched_folder){
            opening->watch, xstrdup(opening->text), xstrdup(strchr(opening->text, '\0') + 1)};
    }
}

void jail_openings_receive(int socket, struct jail_openings *openings)
{
    *openings = (struct jail_openings){.meminfo = -1, .inotify = -1};
    for (;;) {
        struct opening opening = {0};
        struct descriptors attached = {0};
        if (packet_receive(socket, &opening, sizeof opening - 2, &attached) <= 0)
            return;
        store(openings, &opening, attached.count ? attached.fds[0] : -1);
    }
}

void jail_openings_free(struct jail_openings *openings)
{
    descriptors_close(&openings->listeners);
    close_fd(&openings->meminfo);
    close_fd(&openings->inotify);
    for (size_t i = 0; i < openings->watched_count; i++) {
        free(openings->watched[i].folder);
        free(openings->watched[i].note);
    }
    free_pointer(&openings->watched);
    openings->watched_count = 0;
}
