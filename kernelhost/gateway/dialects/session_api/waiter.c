#include "kernelhost/gateway/dialects/session_api/waiter.h"

#include "base/timer.h"
#include "kernelhost/gateway/sessions/cell_result.h"

#define EVENT_STREAM "text/event-stream"
#define KEEP_ALIVE 15.0 /* so that a proxy does not take a quiet cell for a dead stream */

struct waiter {
    struct follower follower; /* first, so that one is the other */
    struct request *request;
    struct event *quiet; /* NULL unless it is a stream */
    struct buffer unsent;
    bool begun;
};

bool waiter_wants_stream(const struct request *request)
{
    const char *accept = request_header(request, "Accept");
    return accept && strstr(accept, EVENT_STREAM);
}

/* The reply begins as late as it can, since until then it can still be a refusal. */
static void flush(struct waiter *waiter)
{
    if (!waiter->begun) {
        request_add_header(waiter->request, "X-Accel-Buffering", "no");
        request_stream(waiter->request, 200, EVENT_STREAM, SIZE_UNKNOWN);
        waiter->begun = true;
    }
    request_write(waiter->request, buffer_view(&waiter->unsent));
    buffer_free(&waiter->unsent);
}

static void on_quiet(UNUSED int fd, UNUSED short what, void *context)
{
    struct waiter *waiter = context;
    buffer_add_text(&waiter->unsent, ": running\n\n");
    flush(waiter);
}

static void on_event(struct follower *follower, struct bytes name, struct bytes data)
{
    struct waiter *waiter = (struct waiter *)follower;
    bool may_be_refusal = bytes_is(name, "error") && !waiter->begun && !waiter->unsent.size;
    buffer_printf(&waiter->unsent, "event: %.*s\ndata: %.*s\n\n", BYTES_ARG(name), BYTES_ARG(data));
    if (!may_be_refusal)
        flush(waiter);
}

static void waiter_free(struct waiter *waiter)
{
    if (waiter->quiet)
        event_free(waiter->quiet);
    buffer_free(&waiter->unsent);
    free(waiter);
}

static void on_done(struct follower *follower, struct bytes result, const struct error *err)
{
    struct waiter *waiter = (struct waiter *)follower;
    if (err && !waiter->begun) {
        request_fail(waiter->request, err);
    } else if (!waiter->quiet) {
        request_reply(waiter->request, 200, "application/json", result);
    } else {
        if (!err)
            on_event(follower, BYTES("result"), result);
        request_end(waiter->request);
    }
    waiter_free(waiter);
}

static struct waiter *waiter_new(struct request *request)
{
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){{.done = on_done}, request};
    if (waiter_wants_stream(request)) {
        waiter->follower.event = on_event;
        waiter->quiet = event_new(request->gateway->loop, -1, EV_PERSIST, on_quiet, waiter);
        timer_start(waiter->quiet, KEEP_ALIVE);
    }
    return waiter;
}

static void on_output(void *context, const struct message *message)
{
    struct waiter *waiter = context;
    if (!waiter->quiet)
        return;
    AUTO_BUFFER struct buffer data = {0};
    const char *name = result_write_event(&data, message);
    on_event(&waiter->follower, bytes_of(name), buffer_view(&data));
}

static void on_result(void *waiter, struct bytes result, const struct error *err)
{
    on_done(waiter, result, err);
}

void waiter_run(struct request *request, struct gateway_session *session,
                const struct cell_order *order)
{
    static const struct execution_handlers HANDLERS = {.output = on_output, .done = on_result};
    struct waiter *waiter = waiter_new(request);
    struct error err;
    if (!execution_start(session, order, &HANDLERS, waiter, &err))
        on_result(waiter, NO_BYTES, &err);
    else if (waiter->quiet && !order->key && !order->approval)
        on_quiet(-1, 0, waiter); /* nothing can refuse it now */
}

static void on_gone(void *context)
{
    struct waiter *waiter = context;
    named_execution_unfollow(&waiter->follower);
    request_end(waiter->request);
    waiter_free(waiter);
}

void waiter_follow(struct request *request, struct named_execution *execution, bool certain)
{
    static const struct request_handlers HANDLERS = {.gone = on_gone};
    if (*request_abandoned(request)) {
        request_end(request);
        return;
    }
    struct waiter *waiter = waiter_new(request);
    request_follow(request, &HANDLERS, waiter);
    if (waiter->quiet && certain)
        on_quiet(-1, 0, waiter);
    named_execution_follow(execution, &waiter->follower);
}
