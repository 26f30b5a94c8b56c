#include "kernelhost/remote/tunnel.h"

#include <unistd.h>

#include "base/buffer.h"

struct flow {
    char space[64 * KIB];
    struct bytes unsent;
};

struct tunnel {
    CURL *handle;
    int local;
    struct event *events[2];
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

/* Moves bytes until one side would block. False at the end. */
static bool pump(struct tunnel *tunnel, struct flow *flow)
{
    for (;;) {
        bool sends = flow->unsent.size, remote = sends == (flow == &tunnel->up);
        ssize_t moved = (remote ? use_remote : use_local)(
            tunnel, sends, sends ? (char *)flow->unsent.data : flow->space,
            sends ? flow->unsent.size : sizeof flow->space);
        if (moved <= 0)
            return moved == 0;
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
    *tunnel = (struct tunnel){handle, pair[0], .closed = closed, .owner = owner};
    *socket = pair[1];
    int fds[] = {pair[0], -1};
    CURL_CALL(easy_getinfo)(handle, CURLINFO_ACTIVESOCKET, &fds[1]);
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        tunnel->events[i] =
            event_new(loop, fds[i], EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, tunnel);
        event_add(tunnel->events[i], NULL);
    }
    return tunnel;
}

void tunnel_free(struct tunnel **variable)
{
    AUTO_FREE struct tunnel *tunnel = TAKE(*variable);
    if (!tunnel)
        return;
    for (size_t i = 0; i < COUNT_OF(tunnel->events); i++)
        event_free(tunnel->events[i]);
    close(tunnel->local);
}
