#include "protocol/pending_requests.h"

#include "base/json_view.h"

#define SUFFIX "_request"

struct awaited {
    struct message *request; /* without its content */
    struct buffer route;
    bool busy; /* the kernel has said so */
};

static void forget(struct unanswered *unanswered, struct awaited *awaited)
{
    message_release(&awaited->request);
    buffer_free(&awaited->route);
    size_t later = --unanswered->count - (size_t)(awaited - unanswered->requests);
    memmove(awaited, awaited + 1, later * sizeof *awaited);
}

void unanswered_free(struct unanswered *unanswered)
{
    while (unanswered->count)
        forget(unanswered, &unanswered->requests[unanswered->count - 1]);
    free(unanswered->requests);
    free(unanswered->session);
    *unanswered = (struct unanswered){0};
}

/* "execute" for an execute_request; empty for what is no request. */
static struct bytes stem(struct bytes type)
{
    size_t size = type.size - MIN(type.size, strlen(SUFFIX));
    return bytes_first(type, bytes_is(bytes_after(type, size), SUFFIX) ? size : 0);
}

void unanswered_add(struct unanswered *unanswered, const struct message *message,
                    struct bytes route)
{
    if (message->channel > CHANNEL_CONTROL || stem(message->type).size == 0)
        return;
    if (unanswered->count == UNANSWERED_MAX)
        forget(unanswered, unanswered->requests);
    struct error unreachable;
    struct bytes parts[] = {message->parts[PART_HEADER], BYTES("{}"), BYTES("{}"), BYTES("{}")};
    struct awaited *awaited = APPEND(unanswered->requests, unanswered->count);
    awaited->request = message_new(message->channel, parts, COUNT_OF(parts), &unreachable);
    if (route.data)
        buffer_add_bytes(&awaited->route, route);
}

static struct awaited *parent_of(const struct unanswered *unanswered, const struct message *message)
{
    for (size_t i = 0; i < unanswered->count; i++)
        if (bytes_equal(unanswered->requests[i].request->id, message->parent_id))
            return &unanswered->requests[i];
    return NULL;
}

void unanswered_hear(struct unanswered *unanswered, const struct message *message)
{
    struct bytes session = scan_get(message->parts[PART_HEADER], "session");
    if (!unanswered->session || !scan_equals(session, unanswered->session)) {
        free(unanswered->session);
        unanswered->session = scan_dup(session);
    }
    bool busy = message_is_status(message, "busy");
    struct awaited *awaited =
        busy || message->channel <= CHANNEL_CONTROL ? parent_of(unanswered, message) : NULL;
    if (awaited && busy)
        awaited->busy = true;
    else if (awaited)
        forget(unanswered, awaited);
}

struct bytes unanswered_route(const struct unanswered *unanswered, const struct message *message)
{
    const struct awaited *awaited = parent_of(unanswered, message);
    return awaited ? buffer_view(&awaited->route) : NO_BYTES;
}

const char *unanswered_session(const struct unanswered *unanswered)
{
    return unanswered->session ? unanswered->session : "kernelhost";
}

void unanswered_fail(struct unanswered *unanswered, const char *reason, unanswered_sender *send,
                     void *context)
{
    const char *session = unanswered_session(unanswered);
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, bytes_of(reason));
    AUTO_FREE char *error = xasprintf("\"ename\":\"KernelDied\",\"evalue\":%s,\"traceback\":[%s]",
                                      quoted.data, quoted.data);
    for (; unanswered->count; forget(unanswered, unanswered->requests)) {
        const struct message *request = unanswered->requests[0].request;
        AUTO_FREE char *type = xasprintf("%.*s_reply", BYTES_ARG(stem(request->type)));
        struct message *messages[] = {
            unanswered->requests[0].busy ? NULL
                                         : message_make(CHANNEL_IOPUB, "status", session, request,
                                                        BYTES("{\"execution_state\":\"busy\"}")),
            message_is(request, "execute_request")
                ? message_makef(CHANNEL_IOPUB, "error", session, request, "{%s}", error)
                : NULL,
            message_makef(request->channel, type, session, request,
                          "{\"status\":\"error\",\"execution_count\":null,%s}", error),
            message_make(CHANNEL_IOPUB, "status", session, request,
                         BYTES("{\"execution_state\":\"idle\"}")),
        };
        for (size_t i = 0; i < COUNT_OF(messages); i++) {
            if (messages[i])
                send(context, messages[i]);
            message_release(&messages[i]);
        }
    }
}
