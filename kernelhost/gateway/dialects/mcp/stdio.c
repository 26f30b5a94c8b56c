#include "kernelhost/gateway/dialects/mcp/stdio.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/gateway/gateway.h"
#include "kernelhost/gateway/http/request.h"

#define MAX_LINE REQUEST_MAX_BODY
#define MAX_UNANSWERED 256
#define READ_STEP (64 * KIB)

struct stdio {
    const struct stdio_handlers *handlers;
    void *owner;
    struct event *readable;
    bool pollable; /* epoll refuses a file, which is always ready anyway */
    struct buffer line;
    bool too_long, ended, finished;
    size_t unanswered;
};

static void finish(struct stdio *stdio)
{
    event_del(stdio->readable);
    if (!stdio->finished) {
        stdio->finished = true;
        stdio->handlers->finished(stdio->owner);
    }
}

/* Writing blocks: there is one client, and nobody else to keep waiting. */
void stdio_answer(void *context, UNUSED unsigned status, json_t *response)
{
    struct stdio *stdio = context;
    AUTO_BUFFER struct buffer line = {0};
    if (response) {
        rpc_dump(&line, response);
        buffer_add_char(&line, '\n');
        json_decref(response);
    }
    stdio->unanswered--;
    if (file_write_fd(STDOUT_FILENO, buffer_view(&line)) < 0 ||
        (stdio->ended && !stdio->unanswered))
        finish(stdio);
}

static void take_line(struct stdio *stdio)
{
    struct error err;
    struct bytes line = bytes_trim(buffer_view(&stdio->line));
    if (!line.size && !stdio->too_long)
        return;
    AUTO_JSON json_t *message = stdio->too_long ? NULL : rpc_parse(line, &err);
    json_t *id = json_object_get(message, "id");
    stdio->unanswered++;
    if (!message)
        stdio_answer(
            stdio, 400,
            rpc_error(NULL, RPC_PARSE_ERROR,
                      stdio->too_long ? "A message is past the limit of 8 MiB." : err.text));
    else if (id && stdio->unanswered > MAX_UNANSWERED)
        stdio_answer(stdio, 429, rpc_error(id, RPC_REFUSED, "Too many calls are waiting."));
    else
        stdio->handlers->message(stdio->owner, message);
}

static void take_piece(struct stdio *stdio, struct bytes piece, bool ends_line)
{
    stdio->too_long |= stdio->line.size + piece.size > MAX_LINE;
    if (!stdio->too_long)
        buffer_add_bytes(&stdio->line, piece);
    if (ends_line) {
        take_line(stdio);
        buffer_free(&stdio->line);
        stdio->too_long = false;
    }
}

static void await_input(struct stdio *stdio)
{
    event_add(stdio->readable, stdio->pollable ? NULL : &(struct timeval){0});
}

static void on_readable(UNUSED int fd, UNUSED short what, void *argument)
{
    struct stdio *stdio = argument;
    char data[READ_STEP];
    ssize_t got = read(STDIN_FILENO, data, sizeof data);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        take_piece(stdio, BYTES(""), true);
        stdio->ended = true;
        if (!stdio->unanswered)
            finish(stdio);
        return;
    }
    await_input(stdio);
    for (struct bytes rest = {data, (size_t)MAX(got, 0)}, piece; bytes_split(&rest, '\n', &piece);)
        take_piece(stdio, piece, piece.data + piece.size < data + got);
}

struct stdio *stdio_new(struct event_base *loop, const struct stdio_handlers *handlers, void *owner)
{
    struct stat status;
    struct stdio *stdio = xmalloc(sizeof *stdio);
    *stdio = (struct stdio){
        .handlers = handlers,
        .owner = owner,
        .pollable = fstat(STDIN_FILENO, &status) == 0 &&
                    (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(STDIN_FILENO)),
    };
    stdio->readable = stdio->pollable ? event_new(loop, STDIN_FILENO, EV_READ, on_readable, stdio)
                                      : evtimer_new(loop, on_readable, stdio);
    await_input(stdio);
    return stdio;
}

void stdio_free(struct stdio **variable)
{
    struct stdio *stdio = TAKE(*variable);
    if (!stdio)
        return;
    event_free(stdio->readable);
    buffer_free(&stdio->line);
    free(stdio);
}

struct local {
    struct gateway *gateway;
    struct mcp *mcp;
    struct mcp_caller caller;
};

static void on_local_message(void *owner, json_t *message)
{
    struct local *local = owner;
    mcp_handle(local->mcp, &local->caller, message);
}

static void on_local_finished(void *owner)
{
    gateway_stop(((struct local *)owner)->gateway);
}

void mcp_serve_stdio(struct gateway *gateway)
{
    static const struct stdio_handlers HANDLERS = {on_local_message, on_local_finished};
    struct local local = {gateway, mcp_new(gateway)};
    struct stdio *stdio = stdio_new(gateway->loop, &HANDLERS, &local);
    local.caller = (struct mcp_caller){token_retain(tokens_find(gateway->tokens, FIRST_TOKEN)),
                                       uuid_new(), stdio_answer, stdio};
    gateway_run(gateway);
    stdio_free(&stdio);
    token_release(&local.caller.token);
    mcp_free(&local.mcp);
}
