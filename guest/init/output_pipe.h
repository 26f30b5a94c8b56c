/* A pipe that init reads on behalf of the processes that write to it. */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"
#include "base/error.h"

/* `data` never ends inside a UTF-8 character, unless it is the last. */
typedef void output_pipe_handler(void *owner, const char *name, struct bytes data);

struct output_pipe {
    const char *name; /* "stdout" or "stderr" */
    output_pipe_handler *handler;
    void *owner;
    int source, inlet; /* the read end, and the write end to give away */
    struct event *readable, *gathered;
    bool paused, flooding;
    char partial[4];
    size_t partial_size;
};

/* `name`, `handler` and `owner` are already set. */
int output_pipe_open(struct output_pipe *output, struct event_base *loop, struct error *err);

/* Hands over what is left. Safe on a tap that failed to open. */
void output_pipe_close(struct output_pipe *output);

/* Hands over at once all that has been written so far, even while paused. */
void output_pipe_drain(struct output_pipe *output);

/* While paused the pipe fills and its writers wait. */
void output_pipe_pause(struct output_pipe *output, bool paused);
