#include "kernelhost/remote/tunnel.h"

#include <unistd.h>

#include "base/buffer.h"

struct flow {
    char space[64 * KIB];
    struct bytes unsent;
    struct event *waiting;
};

struct tunnel {
    CURL *handle;
    struct event_base *loop;
    int local, remote;
    struct flow up, down;
    void (*closed)(void *owner);
    void *owner;
};

/* Each of these returns how much it moved, 0 if it would block, or -1 at the end. */
static ssize_t use_local(struct tunnel *tunnel, bool sends, char *data, size_t size)
{
    ssize_t moved =
        sends ? send(tunnel->local, data, size, MSG_NOSIGNAL) : read(tunnel->local, data, size);
    return moved < 0 && errno == EAGAIN ? 0 : moved > 0 ? moved : -1;
}

static ssize_t use_remote(struct tunnel *tunnel, bool sends, char *data, size_t size)
{
    size_t moved = 0;
    CURLcode code = sends ? CURL_CALL(easy_send)(tunnel->handle, data, size, &moved)
                          : CURL_CALL(easy_recv)(tunnel->handle, data, size, &moved);
    return code == CURLE_AGAIN ? 0 : code == CURLE_OK && moved ? (ssize_t)moved : -1;
}

static void on_ready(int fd, short what, void *argument);

/* Moves bytes until one side would block, and waits for that side. False at the end. */
static bool pump(struct tunnel *tunnel, struct flow *flow)
{
    for (;;) {
        bool sends = flow->unsent.size, remote = sends == (flow == &tunnel->up);
        ssize_t moved = (remote ? use_remote : use_local)(
            tunnel, sends, sends ? (char *)flow->unsent.data : flow->space,
            sends ? flow->unsent.size : sizeof flow->space);
        if (moved < 0)
            return false;
        if (moved == 0) {
            event_del(flow->waiting);
            event_assign(flow->waiting, tunnel->loop, remote ? tunnel->remote : tunnel->local,
                         sends ? EV_WRITE : EV_READ, on_ready, tunnel);
            return event_add(flow->waiting, NULL) == 0;
        }
        flow->unsent = sends ? bytes_after(flow->unsent, (size_t)moved)
                             : (struct bytes){flow->space, (size_t)moved};
    }
}

static void on_ready(UNUSED int fd, UNUSED short what, void *argument)
{
    struct tunnel *tunnel = argument;
    if (!pump(tunnel, &tunnel->down) || !pump(tunnel, &tunnel->up))
        tunnel->closed(tunnel->owner);
}

struct tunnel *tunnel_new(struct event_base *loop, CURL *handle, int *socket,
                          void (*closed)(void *owner), void *owner)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return NULL;
    struct tunnel *tunnel = xmalloc(sizeof *tunnel);
    *tunnel = (struct tunnel){handle, loop, pair[0], .closed = closed, .owner = owner};
    *socket = pair[1];
    CURL_CALL(easy_getinfo)(handle, CURLINFO_ACTIVESOCKET, &tunnel->remote);
    tunnel->up.waiting = event_new(loop, tunnel->local, EV_READ, on_ready, tunnel);
    tunnel->down.waiting = event_new(loop, tunnel->remote, EV_READ, on_ready, tunnel);
    event_add(tunnel->up.waiting, NULL); /* the client speaks first */
    return tunnel;
}

void tunnel_free(struct tunnel **variable)
{
    AUTO_FREE struct tunnel *tunnel = TAKE(*variable);
    if (!tunnel)
        return;
    event_free(tunnel->up.waiting);
    event_free(tunnel->down.waiting);
    close(tunnel->local);
}
