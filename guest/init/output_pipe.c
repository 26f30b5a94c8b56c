#include "guest/init/output_pipe.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/timer.h"

#define PIPE_CAPACITY (64 * KIB)

/* Writes are left to gather, so that a line is seldom split and a loop of prints wakes nobody. */
#define GATHER_SECONDS 0.01
#define GATHER_SECONDS_IN_FLOOD 0.001
#define FLOOD_SIZE (PIPE_CAPACITY / 8)

/* How many bytes at the end are the start of a character that needs more. */
static size_t unfinished(const char *text, size_t size)
{
    for (size_t back = 1; back <= MIN(size, 3); back++) {
        unsigned char byte = (unsigned char)text[size - back];
        if ((byte & 0xC0) == 0x80)
            continue;
        size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
        return needed > back ? back : 0;
    }
    return 0;
}

void tap_drain(struct tap *tap)
{
    char data[sizeof tap->partial + PIPE_CAPACITY];
    ssize_t got = read(tap->source, data + tap->partial_size, PIPE_CAPACITY);
    if (got <= 0)
        return;
    memcpy(data, tap->partial, tap->partial_size);
    size_t size = tap->partial_size + (size_t)got;
    tap->flooding = size >= FLOOD_SIZE;
    tap->partial_size = unfinished(data, size);
    size -= tap->partial_size;
    memcpy(tap->partial, data + size, tap->partial_size);
    if (size)
        tap->handler(tap->owner, tap->name, (struct bytes){data, size});
}

static void on_gathered(UNUSED int fd, UNUSED short what, void *argument)
{
    struct tap *tap = argument;
    event_add(tap->readable, NULL);
    tap_drain(tap);
}

static void on_readable(int fd, UNUSED short what, void *argument)
{
    struct tap *tap = argument;
    int waiting = 0;
    ioctl(fd, FIONREAD, &waiting);
    if ((size_t)waiting >= PIPE_CAPACITY / 2) {
        on_gathered(fd, what, tap);
        return;
    }
    timer_start(tap->gathered, tap->flooding ? GATHER_SECONDS_IN_FLOOD : GATHER_SECONDS);
}

int tap_open(struct tap *tap, struct event_base *loop, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "cannot make a pipe for %s", tap->name);
    tap->source = ends[0];
    tap->inlet = ends[1];
    fcntl(tap->source, F_SETFL, O_NONBLOCK);
    tap->readable = event_new(loop, tap->source, EV_READ, on_readable, tap);
    tap->gathered = evtimer_new(loop, on_gathered, tap);
    event_add(tap->readable, NULL);
    return 0;
}

void tap_close(struct tap *tap)
{
    if (!tap->readable)
        return;
    tap_drain(tap);
    if (tap->partial_size)
        tap->handler(tap->owner, tap->name, (struct bytes){tap->partial, tap->partial_size});
    event_free(TAKE(tap->readable));
    event_free(TAKE(tap->gathered));
    close_fd(&tap->source);
    close_fd(&tap->inlet);
}

void tap_pause(struct tap *tap, bool paused)
{
    if (!tap->readable || tap->paused == paused)
        return;
    tap->paused = paused;
    if (paused) {
        event_del(tap->readable);
        event_del(tap->gathered);
    } else {
        event_add(tap->readable, NULL);
    }
}
