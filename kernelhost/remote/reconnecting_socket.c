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

struct tether {
    struct server *server;
    const struct tether_wish *wish;
    const struct tether_handlers *handlers;
    void *owner;
    struct uuid client, kernel; /* `kernel` is empty until the session is found */
    bool reached;               /* it was online at some time */

    /* At most one of these three is at work. */
    struct inquiry *inquiry;
    struct event *retry;
    struct websocket *websocket;

    enum framing framing;
    double lost_at; /* 0 unless it is reconnecting */

    struct message_queue outbox; /* that the server is not known to have read */
    uint64_t confirmed;          /* how many have left the outbox */

    uint64_t heard[REMEMBERED];
    size_t heard_count;
};

static void ask(struct tether *tether, const char *method, const char *action, struct bytes body,
                inquiry_done *done)
{
    AUTO_FREE char *path = xasprintf("/v1/sessions/%s%s", tether->wish->name, action);
    struct question question = {.method = method, .path = path, .body = body};
    tether->inquiry = inquiry_start(tether->server, &question, done, tether);
}

static void give_up(struct tether *tether, const struct error *err)
{
    message_queue_free(&tether->outbox);
    tether->confirmed = 0;
    tether->lost_at = 0;
    tether->kernel = (struct uuid){0};
    tether->client = uuid_new(); /* the requests have been failed, so no replay is wanted */
    tether->handlers->broken(tether->owner, err);
}

static void retry_soon(struct tether *tether)
{
    timer_start(tether->retry, MIN((clock_now() - tether->lost_at) / 2 + 0.05, MAX_RETRY_WAIT));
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
static bool is_repeat(struct tether *tether, const struct message *message)
{
    uint64_t hash = hash_of(message->id);
    for (size_t i = 0; i < MIN(tether->heard_count, REMEMBERED); i++)
        if (tether->heard[i] == hash)
            return true;
    tether->heard[tether->heard_count++ % REMEMBERED] = hash;
    return false;
}

static void on_message(void *owner, struct bytes payload)
{
    struct tether *tether = owner;
    struct error err;
    AUTO_MESSAGE struct message *message = framing_decode(tether->framing, payload, &err);
    if (!message)
        log_warning(NULL, "dropped a message from the server: %s", err.text);
    else if (!is_repeat(tether, message))
        tether->handlers->message(tether->owner, message);
}

static void on_passed(void *owner, uint64_t mark)
{
    struct tether *tether = owner;
    for (; tether->confirmed < mark; tether->confirmed++)
        message_release(&(struct message *){message_queue_pop(&tether->outbox)});
}

static void on_closed(void *owner, unsigned code)
{
    struct tether *tether = owner;
    struct error err;
    websocket_free(&tether->websocket);
    if (code == WEBSOCKET_NORMAL || code == WEBSOCKET_TOO_LARGE) {
        error_set(&err, code == WEBSOCKET_NORMAL ? "the session was deleted on the server"
                                                 : "a message is too large for the connection");
        give_up(tether, &err);
        return;
    }
    log_warning(tether->wish->name, "lost the server; reconnecting");
    tether->lost_at = clock_now();
    retry_soon(tether);
}

static void transmit(struct tether *tether, size_t index)
{
    const struct message *message = message_queue_at(&tether->outbox, index);
    AUTO_BUFFER struct buffer payload = {0};
    framing_encode(&payload, tether->framing, message);
    websocket_send(tether->websocket, buffer_view(&payload),
                   framing_is_binary(tether->framing, message));
    websocket_mark(tether->websocket, tether->confirmed + index + 1);
}

static void on_connected(void *owner, const struct response *response, const struct error *err)
{
    static const struct websocket_handlers HANDLERS = {
        .message = on_message, .passed = on_passed, .closed = on_closed};
    struct tether *tether = owner;
    tether->inquiry = NULL;
    if (err) {
        bool passing = response->status == 0 || response->status == 429 || response->status >= 500;
        if (passing && tether->lost_at && clock_now() - tether->lost_at < MAX_ABSENCE)
            retry_soon(tether);
        else
            give_up(tether, err);
        return;
    }
    tether->websocket =
        websocket_new(response->stream, WEBSOCKET_CLIENT, response->body, &HANDLERS, tether);
    tether->framing = response->v1 ? FRAMING_V1 : FRAMING_LEGACY;
    tether->reached = true;
    tether->lost_at = 0;
    for (size_t i = 0; i < tether->outbox.count; i++)
        transmit(tether, i);
}

static void connect_channels(UNUSED int fd, UNUSED short what, void *owner)
{
    struct tether *tether = owner;
    AUTO_FREE char *path = xasprintf("/api/kernels/%s/channels?session_id=%s", tether->kernel.text,
                                     tether->client.text);
    struct question question = {.method = "GET", .path = path, .upgrade = true};
    tether->inquiry = inquiry_start(tether->server, &question, on_connected, tether);
}

/* After each step that answers with the session. False if it has given up. */
static bool learn_kernel(struct tether *tether, const struct response *response,
                         const struct error *err)
{
    AUTO_FREE char *id = scan_dup(scan_get(response->body, "kernel_id"));
    struct error strange;
    tether->inquiry = NULL;
    if (!err && id && uuid_valid(id)) {
        memcpy(tether->kernel.text, id, sizeof tether->kernel.text);
        return true;
    }
    error_set(&strange, "the server does not answer as kernelhost does; check its URL");
    give_up(tether, err ? err : &strange);
    return false;
}

static void on_created(void *tether, const struct response *response, const struct error *err)
{
    if (learn_kernel(tether, response, err))
        connect_channels(-1, 0, tether);
}

static void on_restarted(void *owner, UNUSED const struct response *response,
                         const struct error *err)
{
    struct tether *tether = owner;
    tether->inquiry = NULL;
    if (err)
        give_up(tether, err);
    else
        connect_channels(-1, 0, tether);
}

static void on_found(void *owner, const struct response *response, const struct error *err)
{
    struct tether *tether = owner;
    if (response->status == 404) {
        AUTO_JSON json_t *wish = json_pack("{ss*}", "profile", tether->wish->profile);
        AUTO_BUFFER struct buffer body = {0};
        tree_dump(&body, wish);
        ask(tether, "PUT", "", buffer_view(&body), on_created);
    } else if (!learn_kernel(tether, response, err)) {
        return;
    } else if (tether->wish->fresh && !tether->reached) {
        ask(tether, "POST", "/restart", NO_BYTES, on_restarted);
    } else {
        connect_channels(-1, 0, tether);
    }
}

struct tether *tether_new(struct event_base *loop, struct server *server,
                          const struct tether_wish *wish, const struct tether_handlers *handlers,
                          void *owner)
{
    struct tether *tether = xcalloc(1, sizeof *tether);
    tether->server = server;
    tether->wish = wish;
    tether->handlers = handlers;
    tether->owner = owner;
    tether->client = uuid_new();
    tether->retry = evtimer_new(loop, connect_channels, tether);
    ask(tether, "GET", "", NO_BYTES, on_found);
    return tether;
}

void tether_free(struct tether **variable)
{
    struct tether *tether = TAKE(*variable);
    if (!tether)
        return;
    inquiry_cancel(&tether->inquiry);
    websocket_free(&tether->websocket);
    event_free(tether->retry);
    message_queue_free(&tether->outbox);
    free(tether);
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

static void overflow(struct tether *tether)
{
    struct error err;
    inquiry_cancel(&tether->inquiry);
    websocket_free(&tether->websocket);
    event_del(tether->retry);
    error_set(&err, "too much is waiting to be sent to the server");
    give_up(tether, &err);
}

void tether_send(struct tether *tether, struct message *message)
{
    if (tether->outbox.size > MAX_OUTBOX) {
        overflow(tether);
        return;
    }
    AUTO_MESSAGE struct message *keyed = with_key(message);
    message_queue_push(&tether->outbox, keyed);
    if (tether->websocket)
        transmit(tether, tether->outbox.count - 1);
    else if (!tether->inquiry && !evtimer_pending(tether->retry, NULL))
        ask(tether, "GET", "", NO_BYTES, on_found);
}

void tether_pause(struct tether *tether, bool paused)
{
    if (tether->websocket)
        websocket_pause(tether->websocket, paused);
}
