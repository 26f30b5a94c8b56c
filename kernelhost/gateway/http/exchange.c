#include "kernelhost/gateway/http/exchange.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/clock.h"
#include "base/timer.h"

/*
 * A client that is refused while it is still sending would see a reset and not the reason, so this
 * much more of its body is read and thrown away.
 */
#define MAX_DISCARDED (256 * MIB)
#define MAX_DISCARDED_ANONYMOUS MIB

#define STREAM_BLOCK (32 * KIB)

/* The length of a turn, for a request and for a byte of its body. */
#define REQUEST_TURN 0.00025
#define BYTE_TURN (1.0 / (128 * MIB))

struct exchange *exchange_new(struct http *http, struct MHD_Connection *connection)
{
    struct exchange *exchange = xmalloc(sizeof *exchange);
    *exchange = (struct exchange){
        .request = {.gateway = http->service.gateway, .share = &http->strangers},
        .http = http,
        .connection = connection,
        .began = clock_now(),
    };
    LIST_INSERT_HEAD(&http->exchanges, exchange, peers);
    return exchange;
}

static void free_if_let_go(struct exchange *exchange)
{
    if (exchange->connection || exchange->held || exchange->unsynced)
        return;
    struct request *request = &exchange->request;
    request->share->buffered -= exchange->weight;
    if (exchange->rest)
        event_free(exchange->rest);
    free(request->id);
    free(exchange->failure);
    for (size_t i = 0; i < ROUTE_MAX_CAPTURES; i++)
        free(request->captures[i]);
    token_release(&request->token);
    request_discard(request, &request->body);
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    request_discard(request, &exchange->reply);
    strings_free(&exchange->headers);
    buffer_free(&exchange->backlog);
    free(exchange->method);
    free(exchange->path);
    free(exchange);
}

static void resume(struct exchange *exchange)
{
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    if (exchange->hangup)
        event_free(TAKE(exchange->hangup));
    MHD_resume_connection(exchange->connection);
    http_wake(exchange->http);
}

static void on_hangup(int socket, UNUSED short what, void *exchange)
{
    if (poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, 0) > 0)
        exchange_cut(exchange);
}

/* The daemon does not look at a suspended connection, so its client's leaving is ours to see. */
static void suspend(struct exchange *exchange)
{
    if (exchange->suspended)
        return;
    exchange->suspended = true;
    MHD_suspend_connection(exchange->connection);
    if (exchange->watched && exchange->phase >= PHASE_WHOLE) {
        exchange->hangup = event_new(exchange->http->service.loop, exchange->socket,
                                     EV_READ | EV_ET | EV_PERSIST, on_hangup, exchange);
        event_add(exchange->hangup, NULL);
    }
}

void exchange_watch_hangup(struct exchange *exchange)
{
    if (exchange->watched || !exchange->connection)
        return;
    exchange->watched = true;
    resume(exchange); /* to be suspended again, with the watch */
}

static void tell_gone(struct exchange *exchange)
{
    const struct request_handlers *handlers = TAKE(exchange->handlers);
    if (handlers && handlers->gone)
        handlers->gone(exchange->context);
}

void exchange_cut(struct exchange *exchange)
{
    if (exchange->cut || !exchange->connection)
        return;
    exchange->cut = true;
    exchange->abandoned = true;
    if (exchange->upgrade) {
        tell_gone(exchange); /* first, so that it can say goodbye */
    } else {
        shutdown(exchange->socket, SHUT_RDWR);
        resume(exchange);
    }
}

void exchange_disconnected(struct exchange *exchange)
{
    LIST_REMOVE(exchange, peers);
    exchange->connection = NULL;
    exchange->upgrade = NULL;
    exchange->abandoned = true;
    if (exchange->held)
        tell_gone(exchange);
    else
        free_if_let_go(exchange);
}

void exchange_finish(struct exchange *exchange)
{
    exchange->held = false;
    exchange->handlers = NULL;
    if (!exchange->connection) {
        free_if_let_go(exchange);
    } else if (exchange->upgrade) {
        MHD_upgrade_action(exchange->upgrade, MHD_UPGRADE_ACTION_CLOSE);
        http_wake(exchange->http);
    } else if (exchange->response) {
        resume(exchange);
    } else {
        exchange_cut(exchange);
    }
}

void exchange_answer(struct exchange *exchange, unsigned status, const char *type,
                     struct MHD_Response *response)
{
    if (!response)
        abort(); /* out of memory */
    const struct strings *headers = &exchange->headers;
    for (size_t i = 0; i < headers->count; i += 2)
        MHD_add_response_header(response, headers->items[i], headers->items[i + 1]);
    MHD_add_response_header(response, "X-Request-Id", exchange->request.id);
    if (exchange->connection && peer_is_surplus(exchange->peer))
        MHD_add_response_header(response, "Connection", "close");
    if (type) {
        MHD_add_response_header(response, "Content-Type", type);
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
        MHD_add_response_header(response, "Cache-Control", "no-store");
    }
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    exchange->response = response;
    exchange->status = status;
    resume(exchange);
    exchange_weigh(exchange);
}

static enum MHD_Result send_response(struct exchange *exchange)
{
    const struct http_service *service = &exchange->http->service;
    if (exchange->failure)
        exchange_answer_failure(exchange, exchange->failure);
    exchange->phase = PHASE_ANSWERED;
    service->handlers->answered(service->owner, &exchange->request, exchange->status,
                                clock_now() - exchange->began);
    return MHD_queue_response(exchange->connection, exchange->status, exchange->response);
}

struct request *share_act_for(struct share *share, struct request *request)
{
    struct request *before = share->handling;
    share->handling = request;
    return before;
}

struct request *share_hold_reply(struct share *share)
{
    if (share->handling)
        exchange_of(share->handling)->unsynced++;
    return share->handling;
}

void share_release_reply(struct request *held, const struct error *err)
{
    struct exchange *exchange = exchange_of(held);
    if (!exchange)
        return;
    if (err && !exchange->failure)
        *(exchange->failure = xmalloc(sizeof *err)) = *err;
    if (--exchange->unsynced == 0 && exchange->response)
        resume(exchange);
    free_if_let_go(exchange);
}

static uint64_t max_discarded(const struct exchange *exchange)
{
    return exchange->request.token ? MAX_DISCARDED : MAX_DISCARDED_ANONYMOUS;
}

static void hand_to_route(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (!exchange_weigh_as_json(exchange)) {
        buffer_free(&request->body);
        request_refuse(request, 413, "body_too_large",
                       "a body may hold at most %d JSON values; upload large data as a file",
                       REQUEST_MAX_VALUES);
    } else if (!exchange_weigh(exchange) && request->body.size) {
        exchange_refuse_weight(exchange);
    } else {
        exchange->held = true;
        share_act_for(request->share, request);
        exchange->route->handle(request);
        share_act_for(request->share, NULL);
    }
}

static enum MHD_Result step_head(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    if (exchange->phase == PHASE_NEW) {
        exchange->phase = PHASE_HEAD;
        exchange_route(exchange);
        if (exchange_streams_body(exchange))
            hand_to_route(exchange);
    }
    if (exchange->response) {
        bool huge =
            request->body_size != SIZE_UNKNOWN && request->body_size > max_discarded(exchange);
        if (huge || request_header(request, "Expect"))
            return send_response(exchange);
    } else if (exchange->paused) {
        suspend(exchange);
        return MHD_YES;
    }
    exchange->phase = PHASE_BODY;
    return MHD_YES;
}

static void pass_on(struct exchange *exchange, struct bytes piece)
{
    share_act_for(exchange->request.share, &exchange->request);
    if (exchange->handlers && exchange->handlers->body)
        exchange->handlers->body(exchange->context, piece);
    share_act_for(exchange->request.share, NULL);
}

static void on_rested(UNUSED int fd, UNUSED short what, void *owner)
{
    struct exchange *exchange = owner;
    exchange->has_turn = true;
    resume(exchange);
}

static bool must_rest(struct exchange *exchange, double turn)
{
    if (exchange->rest && evtimer_pending(exchange->rest, NULL))
        return true;
    double wait = exchange->has_turn ? 0 : request_take_turn(&exchange->request, turn);
    exchange->has_turn = false;
    if (wait > 0 && !exchange->rest)
        exchange->rest = evtimer_new(exchange->http->service.loop, on_rested, exchange);
    if (wait > 0)
        timer_start(exchange->rest, wait);
    return wait > 0;
}

static enum MHD_Result step_body(struct exchange *exchange, const char *data, size_t *size)
{
    struct buffer *body = &exchange->request.body;
    if ((exchange->paused && !exchange->response) ||
        must_rest(exchange, (double)*size * BYTE_TURN)) {
        suspend(exchange);
        return MHD_YES;
    }
    if (exchange->response) {
        exchange->discarded += *size;
        if (exchange->discarded > max_discarded(exchange))
            return MHD_NO;
    } else if (exchange_streams_body(exchange)) {
        pass_on(exchange, (struct bytes){data, *size});
    } else if (body->size + *size > exchange_max_body(exchange)) {
        buffer_free(body);
        exchange_refuse_size(exchange);
    } else {
        buffer_add(body, data, *size);
        if (!exchange_weigh(exchange)) {
            buffer_free(body);
            exchange_refuse_weight(exchange);
        }
    }
    *size = 0;
    return MHD_YES;
}

enum MHD_Result exchange_step(struct exchange *exchange, const char *data, size_t *size)
{
    if (exchange->cut)
        return MHD_NO;
    if (exchange->phase <= PHASE_HEAD)
        return step_head(exchange);
    exchange_count_as_served(exchange);
    if (data)
        return step_body(exchange, data, size);
    if (exchange->phase == PHASE_BODY && must_rest(exchange, REQUEST_TURN)) {
        suspend(exchange);
        return MHD_YES;
    }
    if (exchange->phase == PHASE_BODY) {
        exchange->phase = PHASE_WHOLE;
        if (exchange_streams_body(exchange))
            pass_on(exchange, NO_BYTES);
        else if (!exchange->response)
            hand_to_route(exchange);
    }
    if (exchange->cut)
        return MHD_NO;
    if (exchange->response && !exchange->unsynced)
        return send_response(exchange);
    suspend(exchange);
    return MHD_YES;
}

void request_follow(struct request *request, const struct request_handlers *handlers, void *context)
{
    exchange_of(request)->handlers = handlers;
    exchange_of(request)->context = context;
    if (handlers && handlers->gone)
        exchange_watch_hangup(exchange_of(request));
}

void request_pause(struct request *request, bool paused)
{
    struct exchange *exchange = exchange_of(request);
    exchange->paused = paused;
    if (!paused)
        resume(exchange);
}

static ssize_t on_room(void *owner, UNUSED uint64_t position, char *room, size_t size)
{
    struct exchange *exchange = owner;
    struct bytes piece =
        bytes_first(bytes_after(buffer_view(&exchange->backlog), exchange->sent), size);
    if (exchange->cut)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (piece.size == 0 && !exchange->held)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (piece.size == 0) {
        suspend(exchange);
        return 0;
    }
    memcpy(room, piece.data, piece.size);
    exchange->sent += piece.size;
    if (exchange->sent >= exchange->backlog.size / 2) {
        buffer_drop_front(&exchange->backlog, exchange->sent);
        exchange->sent = 0;
        exchange_weigh(exchange);
    }
    if (exchange->backlog.size == 0 && exchange->handlers && exchange->handlers->drained)
        exchange->handlers->drained(exchange->context);
    return (ssize_t)piece.size;
}

void request_stream(struct request *request, unsigned status, const char *type, uint64_t size)
{
    struct exchange *exchange = exchange_of(request);
    exchange_answer(exchange, status, type,
                    MHD_create_response_from_callback(size, STREAM_BLOCK, on_room, exchange, NULL));
}

void request_write(struct request *request, struct bytes piece)
{
    struct exchange *exchange = exchange_of(request);
    size_t behind = exchange->backlog.size - exchange->sent;
    if (behind > (exchange_weigh(exchange) ? REQUEST_MAX_BACKLOG : MIB))
        exchange_cut(exchange);
    if (exchange->cut || !exchange->connection)
        return;
    buffer_add_bytes(&exchange->backlog, piece);
    exchange_weigh(exchange);
    resume(exchange);
}

static void on_upgraded(void *owner, UNUSED struct MHD_Connection *connection, UNUSED void *context,
                        const char *early, size_t size, int socket,
                        struct MHD_UpgradeResponseHandle *upgrade)
{
    struct exchange *exchange = owner;
    exchange->upgrade = upgrade;
    evutil_make_socket_nonblocking(socket);

    /* The daemon has turned Nagle's algorithm on again, which would hold each reply for 40 ms. */
    setsockopt(exchange->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!exchange->held)
        exchange_finish(exchange);
    else if (exchange->cut)
        tell_gone(exchange);
    else
        exchange->handlers->upgraded(exchange->context, socket, (struct bytes){early, size});
}

void request_upgrade(struct request *request)
{
    struct exchange *exchange = exchange_of(request);
    exchange_answer(exchange, MHD_HTTP_SWITCHING_PROTOCOLS, NULL,
                    MHD_create_response_for_upgrade(on_upgraded, exchange));
}

void request_end(struct request *request)
{
    exchange_finish(exchange_of(request));
}

void request_abort(struct request *request)
{
    exchange_of(request)->handlers = NULL;
    exchange_cut(exchange_of(request));
    request_end(request);
}
