/*
 *     find ──404──> create ──┐
 *       └──(fresh)─> restart ┴──> connect ──> online ──lost──> wait ──> connect ...
 */
#include "kernelhost/remote/reconnecting_socket.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/json_tree.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/random.h"
#include "base/timer.h"
#include "protocol/websocket.h"
#include "protocol/websocket_framing.h"

#define MAX_OUTBOX (256 * MIB)
#define MAX_ABSENCE 600.0 /* seconds that a server may be away before requests fail */
#define MAX_RETRY_WAIT 2.0
#define REMEMBERED 4096 /* ids of the last messages */

struct reconnecting_socket {
    struct server *server;
    const struct reconnecting_options *options;
    const struct reconnecting_handlers *handlers;
    void *owner;
    struct uuid client, kernel; /* `kernel` is empty until the session is found */
    bool reached;               /* it was online at some time */

    /* At most one of these three is at work. */
    struct http_call *http;
    struct event *retry;
    struct websocket *websocket;

    enum framing framing;
    double lost_at; /* 0 unless it is reconnecting */

    struct message_queue outbox; /* that the server is not known to have read */
    uint64_t confirmed;          /* how many have left the outbox */

    uint64_t heard[REMEMBERED];
    size_t heard_count;
};

static void ask(struct reconnecting_socket *remote_socket, const char *method, const char *action,
                struct bytes body, http_call_done *done)
{
    AUTO_FREE char *path = xasprintf("/v1/sessions/%s%s", remote_socket->options->name, action);
    struct question question = {.method = method, .path = path, .body = body};
    remote_socket->http = http_call_start(remote_socket->server, &question, done, remote_socket);
}

static void give_up(struct reconnecting_socket *remote_socket, const struct error *err)
{
    message_queue_free(&remote_socket->outbox);
    remote_socket->confirmed = 0;
    remote_socket->lost_at = 0;
    remote_socket->kernel = (struct uuid){0};
    remote_socket->client = uuid_new(); /* the requests have been failed, so no replay is wanted */
    remote_socket->handlers->broken(remote_socket->owner, err);
}

static void retry_soon(struct reconnecting_socket *remote_socket)
{
    timer_start(remote_socket->retry,
                MIN((clock_now() - remote_socket->lost_at) / 2 + 0.05, MAX_RETRY_WAIT));
}

/* FNV-1a. */
static uint64_t hash_of(struct bytes id)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < id.size; i++)
        hash = (hash ^ (unsigned char)id.data[i]) * 0x100000001b3;
    return hash;
}

/* Repeats are what the server was not sure we had, and the outputs of a cell that we sent twice. */
static bool is_repeat(struct reconnecting_socket *remote_socket, const struct message *message)
{
    uint64_t hash = hash_of(message->id);
    for (size_t i = 0; i < MIN(remote_socket->heard_count, REMEMBERED); i++)
        if (remote_socket->heard[i] == hash)
            return true;
    remote_socket->heard[remote_socket->heard_count++ % REMEMBERED] = hash;
    return false;
}

static void on_message(void *owner, struct bytes payload)
{
    struct reconnecting_socket *remote_socket = owner;
    struct error err;
    AUTO_MESSAGE struct message *message = framing_decode(remote_socket->framing, payload, &err);
    if (!message)
        log_warning(NULL, "dropped a message from the server: %s", err.text);
    else if (!is_repeat(remote_socket, message))
        remote_socket->handlers->message(remote_socket->owner, message);
}

static void on_passed(void *owner, uint64_t mark)
{
    struct reconnecting_socket *remote_socket = owner;
    for (; remote_socket->confirmed < mark; remote_socket->confirmed++)
        message_release(&(struct message *){message_queue_pop(&remote_socket->outbox)});
}

static void on_closed(void *owner, unsigned code)
{
    struct reconnecting_socket *remote_socket = owner;
    struct error err;
    websocket_free(&remote_socket->websocket);
    if (code == WEBSOCKET_NORMAL || code == WEBSOCKET_TOO_LARGE) {
        error_set(&err, code == WEBSOCKET_NORMAL ? "the session was deleted on the server"
                                                 : "a message is too large for the connection");
        give_up(remote_socket, &err);
        return;
    }
    log_warning(remote_socket->options->name, "lost the server; reconnecting");
    remote_socket->lost_at = clock_now();
    retry_soon(remote_socket);
}

static void transmit(struct reconnecting_socket *remote_socket, size_t index)
{
    const struct message *message = message_queue_at(&remote_socket->outbox, index);
    AUTO_BUFFER struct buffer payload = {0};
    framing_encode(&payload, remote_socket->framing, message);
    websocket_send(remote_socket->websocket, buffer_view(&payload),
                   framing_is_binary(remote_socket->framing, message));
    websocket_mark(remote_socket->websocket, remote_socket->confirmed + index + 1);
}

static void on_connected(void *owner, const struct response *response, const struct error *err)
{
    static const struct websocket_handlers HANDLERS = {
        .message = on_message, .passed = on_passed, .closed = on_closed};
    struct reconnecting_socket *remote_socket = owner;
    remote_socket->http = NULL;
    if (err) {
        bool passing = response->status == 0 || response->status == 429 || response->status >= 500;
        if (passing && remote_socket->lost_at && clock_now() - remote_socket->lost_at < MAX_ABSENCE)
            retry_soon(remote_socket);
        else
            give_up(remote_socket, err);
        return;
    }
    remote_socket->websocket =
        websocket_new(response->stream, WEBSOCKET_CLIENT, response->body, &HANDLERS, remote_socket);
    remote_socket->framing = response->v1 ? FRAMING_V1 : FRAMING_LEGACY;
    remote_socket->reached = true;
    remote_socket->lost_at = 0;
    for (size_t i = 0; i < remote_socket->outbox.count; i++)
        transmit(remote_socket, i);
}

static void connect_channels(UNUSED int fd, UNUSED short what, void *owner)
{
    struct reconnecting_socket *remote_socket = owner;
    AUTO_FREE char *path = xasprintf("/api/kernels/%s/channels?session_id=%s",
                                     remote_socket->kernel.text, remote_socket->client.text);
    struct question question = {.method = "GET", .path = path, .upgrade = true};
    remote_socket->http =
        http_call_start(remote_socket->server, &question, on_connected, remote_socket);
}

/* After each step that answers with the session. False if it has given up. */
static bool learn_kernel(struct reconnecting_socket *remote_socket, const struct response *response,
                         const struct error *err)
{
    AUTO_FREE char *id = scan_dup(scan_get(response->body, "kernel_id"));
    struct error strange;
    remote_socket->http = NULL;
    if (!err && id && uuid_valid(id)) {
        memcpy(remote_socket->kernel.text, id, sizeof remote_socket->kernel.text);
        return true;
    }
    error_set(&strange, "the server does not answer as kernelhost does; check its URL");
    give_up(remote_socket, err ? err : &strange);
    return false;
}

static void on_created(void *remote_socket, const struct response *response,
                       const struct error *err)
{
    if (learn_kernel(remote_socket, response, err))
        connect_channels(-1, 0, remote_socket);
}

static void on_restarted(void *owner, UNUSED const struct response *response,
                         const struct error *err)
{
    struct reconnecting_socket *remote_socket = owner;
    remote_socket->http = NULL;
    if (err)
        give_up(remote_socket, err);
    else
        connect_channels(-1, 0, remote_socket);
}

static void on_found(void *owner, const struct response *response, const struct error *err)
{
    struct reconnecting_socket *remote_socket = owner;
    if (response->status == 404) {
        AUTO_JSON json_t *options = json_pack("{ss*}", "profile", remote_socket->options->profile);
        AUTO_BUFFER struct buffer body = {0};
        tree_dump(&body, options);
        ask(remote_socket, "PUT", "", buffer_view(&body), on_created);
    } else if (!learn_kernel(remote_socket, response, err)) {
        return;
    } else if (remote_socket->options->fresh && !remote_socket->reached) {
        ask(remote_socket, "POST", "/restart", NO_BYTES, on_restarted);
    } else {
        connect_channels(-1, 0, remote_socket);
    }
}

struct reconnecting_socket *reconnecting_new(struct event_base *loop, struct server *server,
                                             const struct reconnecting_options *options,
                                             const struct reconnecting_handlers *handlers,
                                             void *owner)
{
    struct reconnecting_socket *remote_socket = xcalloc(1, sizeof *remote_socket);
    remote_socket->server = server;
    remote_socket->options = options;
    remote_socket->handlers = handlers;
    remote_socket->owner = owner;
    remote_socket->client = uuid_new();
    remote_socket->retry = evtimer_new(loop, connect_channels, remote_socket);
    ask(remote_socket, "GET", "", NO_BYTES, on_found);
    return remote_socket;
}

void reconnecting_free(struct reconnecting_socket **variable)
{
    struct reconnecting_socket *remote_socket = TAKE(*variable);
    if (!remote_socket)
        return;
    http_call_cancel(&remote_socket->http);
    websocket_free(&remote_socket->websocket);
    event_free(remote_socket->retry);
    message_queue_free(&remote_socket->outbox);
    free(remote_socket);
}

/* A cell that is sent again, because its pong was lost, must not run again. */
static struct message *with_key(struct message *message)
{
    if (!message_is(message, "execute_request") ||
        scan_get(message->parts[PART_METADATA], "kernelhost").data)
        return message_retain(message);
    AUTO_FREE char *extra = xasprintf("{\"key\":\"%s\"}", uuid_new().text);
    return message_with_member(message, PART_METADATA, "kernelhost", bytes_of(extra));
}

static void overflow(struct reconnecting_socket *remote_socket)
{
    struct error err;
    http_call_cancel(&remote_socket->http);
    websocket_free(&remote_socket->websocket);
    event_del(remote_socket->retry);
    error_set(&err, "too much is waiting to be sent to the server");
    give_up(remote_socket, &err);
}

void reconnecting_send(struct reconnecting_socket *remote_socket, struct message *message)
{
    if (remote_socket->outbox.size > MAX_OUTBOX) {
        overflow(remote_socket);
        return;
    }
    AUTO_MESSAGE struct message *keyed = with_key(message);
    message_queue_push(&remote_socket->outbox, keyed);
    if (remote_socket->websocket)
        transmit(remote_socket, remote_socket->outbox.count - 1);
    else if (!remote_socket->http && !evtimer_pending(remote_socket->retry, NULL))
        ask(remote_socket, "GET", "", NO_BYTES, on_found);
}

void reconnecting_pause(struct reconnecting_socket *remote_socket, bool paused)
{
    if (remote_socket->websocket)
        websocket_pause(remote_socket->websocket, paused);
}
