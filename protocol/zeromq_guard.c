#include "protocol/zeromq_guard.h"

#include <linux/tcp.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/timer.h"
#include "base/units.h"

#define ROOM (512 * MIB)      /* several of the largest frames, and all backlogs */
#define FILL_RATE (2.0 * GIB) /* bytes a second */
#define SHORTEST_WAIT 0.01
#define QUIET_WAIT 0.1 /* while the heap is full of what the process itself holds */
#define MAX_DESCRIPTORS 1024

/* Heap for each byte received, at worst: an empty frame is two bytes, and is kept in sixty-four. */
#define AMPLIFICATION 40

struct zeromq_guard {
    const struct zeromq_binding *binding;
    struct event *timer;
};

static uint64_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* 0 unless the descriptor is a connection to one of our ports. */
static uint64_t bytes_received(const struct zeromq_guard *guard, int fd)
{
    struct sockaddr_in6 local = {0}; /* the port is in the same place for both families */
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        getsockname(fd, &local, &(socklen_t){sizeof local}) < 0)
        return 0;
    for (int i = 0; i < PORT_COUNT; i++)
        if (ntohs(local.sin6_port) == guard->binding->connection.ports[i])
            return info.tcpi_bytes_received;
    return 0;
}

/* Without the reset, a sender that has filled the window may wait minutes to hear of the end. */
static bool reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return shutdown(fd, SHUT_RDWR) == 0;
}

/* Those that are spared cannot hold half of the room, even together. Returns whether any is cut. */
static bool cut_senders(const struct zeromq_guard *guard)
{
    uint64_t received[MAX_DESCRIPTORS];
    unsigned senders = 0, cut = 0;
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        senders += (received[fd] = bytes_received(guard, fd)) > 0;
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        if (received[fd] * AMPLIFICATION * senders > ROOM / 2)
            cut += reset(fd);
    if (cut)
        log_warning(NULL, "cut %u of the connections to the kernel's ports, which held over %s",
                    cut, size_text(ROOM).text);
    return cut;
}

static void look(UNUSED int fd, UNUSED short what, void *argument)
{
    struct zeromq_guard *guard = argument;
    uint64_t used = heap_in_use();
    if (used < ROOM)
        timer_start(guard->timer, MAX((double)(ROOM - used) / FILL_RATE, SHORTEST_WAIT));
    else
        timer_start(guard->timer, cut_senders(guard) ? SHORTEST_WAIT : QUIET_WAIT);
}

struct zeromq_guard *zeromq_guard_new(struct event_base *loop, const struct zeromq_binding *binding)
{
    /* This bounds the connections, and keeps them all where they are looked for. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_cur, MAX_DESCRIPTORS);
    setrlimit(RLIMIT_NOFILE, &files);

    struct zeromq_guard *guard = xmalloc(sizeof *guard);
    *guard = (struct zeromq_guard){binding, evtimer_new(loop, look, guard)};
    timer_start(guard->timer, SHORTEST_WAIT);
    return guard;
}

void zeromq_guard_free(struct zeromq_guard **guard)
{
    if (*guard)
        event_free((*guard)->timer);
    free(TAKE(*guard));
}
