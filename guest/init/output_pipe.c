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

void output_pipe_drain(struct output_pipe *output)
{
    char data[sizeof output->partial + PIPE_CAPACITY];
    ssize_t got = read(output->source, data + output->partial_size, PIPE_CAPACITY);
    if (got <= 0)
        return;
    memcpy(data, output->partial, output->partial_size);
    size_t size = output->partial_size + (size_t)got;
    output->flooding = size >= FLOOD_SIZE;
    output->partial_size = unfinished(data, size);
    size -= output->partial_size;
    memcpy(output->partial, data + size, output->partial_size);
    if (size)
        output->handler(output->owner, output->name, (struct bytes){data, size});
}

static void on_gathered(UNUSED int fd, UNUSED short what, void *argument)
{
    struct output_pipe *output = argument;
    event_add(output->readable, NULL);
    output_pipe_drain(output);
}

static void on_readable(int fd, UNUSED short what, void *argument)
{
    struct output_pipe *output = argument;
    int waiting = 0;
    ioctl(fd, FIONREAD, &waiting);
    if ((size_t)waiting >= PIPE_CAPACITY / 2) {
        on_gathered(fd, what, output);
        return;
    }
    timer_start(output->gathered, output->flooding ? GATHER_SECONDS_IN_FLOOD : GATHER_SECONDS);
}

int output_pipe_open(struct output_pipe *output, struct event_base *loop, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "cannot make a pipe for %s", output->name);
    output->source = ends[0];
    output->inlet = ends[1];
    fcntl(output->source, F_SETFL, O_NONBLOCK);
    output->readable = event_new(loop, output->source, EV_READ, on_readable, output);
    output->gathered = evtimer_new(loop, on_gathered, output);
    event_add(output->readable, NULL);
    return 0;
}

void output_pipe_close(struct output_pipe *output)
{
    if (!output->readable)
        return;
    output_pipe_drain(output);
    if (output->partial_size)
        output->handler(output->owner, output->name,
                        (struct bytes){output->partial, output->partial_size});
    event_free(TAKE(output->readable));
    event_free(TAKE(output->gathered));
    close_fd(&output->source);
    close_fd(&output->inlet);
}

void output_pipe_pause(struct output_pipe *output, bool paused)
{
    if (!output->readable || output->paused == paused)
        return;
    output->paused = paused;
    if (paused) {
        event_del(output->readable);
        event_del(output->gathered);
    } else {
        event_add(output->readable, NULL);
    }
}
