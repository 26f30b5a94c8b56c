#include "kernelhost/gateway/sessions/pending_calls.h"

#include "base/json_view.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "protocol/link.h"

/* Past these, only an interrupt or a question to the supervisor itself is still let through. */
#define MAX_CALLS 256
#define MAX_WAITING (64 * MIB)
#define URGENT_CALLS 64

struct call {
    struct message *request;
    session_listener *hear;
    void *context;
    bool may_repeat, cancelled;
    bool may_wait, held; /* while the session goes to rest, or waits for a place or variables */
    TAILQ_ENTRY(call) next;
};

void calls_tell(struct gateway_session *session, const char *type, struct bytes content)
{
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_HOST, type, GATEWAY_SESSION, NULL, content);
    link_send(session->link, message);
}

static bool must_wait(const struct gateway_session *session)
{
    return session->rest.going || session->rest.waiting || session->awaits_prepared;
}

static void tell_cancel(struct gateway_session *session, struct bytes id)
{
    AUTO_FREE char *content = xasprintf("{\"msg_id\":\"%.*s\"}", BYTES_ARG(id));
    calls_tell(session, "cancel", bytes_of(content));
}

static void send_call(struct gateway_session *session, const struct call *call)
{
    link_send(session->link, call->request);
    if (call->cancelled)
        tell_cancel(session, call->request->id);
}

static struct call *find(const struct gateway_session *session, struct bytes id)
{
    struct call *call;
    TAILQ_FOREACH (call, &session->calls.list, next)
        if (bytes_equal(call->request->id, id))
            break;
    return call;
}

void calls_cancel(struct gateway_session *session, struct bytes id)
{
    struct call *call = find(session, id);
    if (call)
        call->cancelled = true;
    tell_cancel(session, id);
}

static void place(struct gateway_session *session, struct call *call)
{
    TAILQ_INSERT_TAIL(&session->calls.list, call, next);
    session->calls.count++;
    session->calls.size += call->request->size;
    call->held = must_wait(session) && call->may_wait;
    if (!call->held)
        send_call(session, call);
}

void calls_release(struct gateway_session *session)
{
    struct call *call;
    if (must_wait(session))
        return;
    TAILQ_FOREACH (call, &session->calls.list, next) {
        if (call->held)
            send_call(session, call);
        call->held = false;
    }
}

bool calls_in_hand(const struct gateway_session *session)
{
    const struct call *call;
    TAILQ_FOREACH (call, &session->calls.list, next)
        if (call->may_wait)
            return true;
    return false;
}

static struct call *call_new(struct message *request, session_listener *hear, void *context)
{
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){message_retain(request), hear, context};
    return call;
}

static void call_free(struct call *call)
{
    message_release(&call->request);
    free(call);
}

static bool is_crowded(const struct gateway_session *session, const struct message *request)
{
    if (request->channel != CHANNEL_SHELL)
        return session->calls.count >= MAX_CALLS + URGENT_CALLS;
    return session->calls.count >= MAX_CALLS || session->calls.size >= MAX_WAITING;
}

int session_send(struct gateway_session *session, struct message *request, session_listener *hear,
                 void *context, struct error *err)
{
    if (is_crowded(session, request))
        return error_because(err, EAGAIN,
                             "%zu requests are already waiting for this session; "
                             "let them finish, or interrupt it",
                             session->calls.count);
    if (session_wake(session, err) < 0)
        return -1;
    struct call *call = call_new(request, hear, context);
    call->may_repeat = call->may_wait = true;
    place(session, call);
    return 0;
}

void calls_send_once(struct gateway_session *session, const char *type, struct bytes content,
                     session_listener *hear, void *context)
{
    AUTO_MESSAGE struct message *request =
        message_make(CHANNEL_HOST, type, GATEWAY_SESSION, NULL, content);
    place(session, call_new(request, hear, context));
}

void calls_deliver(struct gateway_session *session, struct message *message)
{
    struct call *call = find(session, message->parent_id);
    if (!call)
        return;
    call->may_repeat = false;
    if (!call->hear(call->context, message))
        return;
    TAILQ_REMOVE(&session->calls.list, call, next);
    session->calls.count--;
    session->calls.size -= call->request->size;
    call_free(call);
}

void calls_settle(struct gateway_session *session, bool repeat)
{
    TAILQ_HEAD(, call) left = TAILQ_HEAD_INITIALIZER(left);
    TAILQ_CONCAT(&left, &session->calls.list, next);
    session->calls.count = session->calls.size = 0;
    for (struct call *call = TAILQ_FIRST(&left), *following; call; call = following) {
        following = TAILQ_NEXT(call, next);
        /* A request that got no word back crossed with an expiry: the next supervisor gets it. */
        struct error err;
        if (repeat && (call->may_repeat || call->held) && session_wake(session, &err) == 0) {
            call->may_repeat = false;
            place(session, call);
        } else {
            call->hear(call->context, NULL);
            call_free(call);
        }
    }
}

static bool is_reply(const struct message *message)
{
    return message->channel != CHANNEL_IOPUB && bytes_contain(message->type, "_reply");
}

struct question {
    struct gateway_session *session;
    session_answer *answer;
    void *context;
};

static bool hear_reply(void *context, struct message *message)
{
    struct question *question = context;
    if (message && !is_reply(message))
        return false;
    struct error err;
    bool ok = message && scan_equals(message_field(message, "status"), "ok");
    if (!ok) {
        AUTO_FREE char *reason = message ? scan_dup(message_field(message, "evalue")) : NULL;
        error_because(&err, EEXIST, "%s",
                      reason ? reason
                             : "the session ended before it answered: it was stopped or killed, "
                               "or had ceased to respond");
    } else if (message_is(message, "describe_reply")) {
        session_take_description(question->session, message);
    }
    if (question->answer)
        question->answer(question->context, message, ok ? NULL : &err);
    free(question);
    return true;
}

static struct question *question_new(struct gateway_session *session, session_answer *answer,
                                     void *context)
{
    struct question *question = xmalloc(sizeof *question);
    *question = (struct question){session, answer, context};
    return question;
}

int session_ask(struct gateway_session *session, enum channel channel, const char *type,
                struct bytes content, session_answer *answer, void *context, struct error *err)
{
    AUTO_MESSAGE struct message *request =
        message_make(channel, type, GATEWAY_SESSION, NULL, content);
    return session_ask_with(session, request, answer, context, err);
}

int session_ask_with(struct gateway_session *session, struct message *request,
                     session_answer *answer, void *context, struct error *err)
{
    struct question *question = question_new(session, answer, context);
    if (session_send(session, request, hear_reply, question, err) == 0)
        return 0;
    free(question);
    return -1;
}

bool session_describe(struct gateway_session *session, session_answer *answer, void *context)
{
    if (!session->link || session->calls.count >= MAX_CALLS)
        return false;
    calls_send_once(session, "describe", BYTES("{}"), hear_reply,
                    question_new(session, answer, context));
    return true;
}
