/* MCP's standard input and output: one message a line each way, and nothing else. */
#pragma once

#include "kernelhost/gateway/dialects/mcp/mcp.h"

struct stdio;

struct stdio_handlers {
    /* The message is borrowed. Each must be met by one stdio_answer, now or later. */
    void (*message)(void *owner, json_t *message);

    /* Input has ended and all of it is answered, or output is closed. Called once. */
    void (*finished)(void *owner);
};

struct stdio *stdio_new(struct event_base *loop, const struct stdio_handlers *handlers,
                        void *owner);
void stdio_free(struct stdio **stdio);

/* An mcp_answer, whose context is the struct stdio. */
void stdio_answer(void *stdio, unsigned status, json_t *response);

/* Serves standard input from a gateway of this process's own, until it ends or a signal comes. */
void mcp_serve_stdio(struct gateway *gateway);
