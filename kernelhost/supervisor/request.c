#include "kernelhost/supervisor/request.h"

#include "base/json_view.h"
#include "kernelhost/supervisor/own_image.h"

bool requests_is_cell(const struct request *request)
{
    return message_is(request->message, "execute_request");
}

bool requests_is_for_snapshots(const struct request *request)
{
    return message_is(request->message, "snapshot_request") ||
           message_is(request->message, "restore_request");
}

bool requests_is_heard(const struct request *request)
{
    return request->cell && requests_is_cell(request) &&
           !scan_bool(message_field(request->message, "silent"), false);
}

struct bytes requests_key(const struct request *request)
{
    struct bytes key = message_extra(request->message, "key");
    return scan_type(key) == SCAN_STRING && requests_is_cell(request) ? key : NO_BYTES;
}

char *requests_reply_type(const struct request *request)
{
    struct bytes stem = request->message->type;
    if (request->message->channel != CHANNEL_HOST) {
        if (!bytes_is(bytes_after(stem, stem.size - strlen("_request")), "_request"))
            return NULL;
        stem.size -= strlen("_request");
    }
    return xasprintf("%.*s_reply", BYTES_ARG(stem));
}

struct message *requests_reply(const struct request *request, struct bytes content)
{
    AUTO_FREE char *type = requests_reply_type(request);
    return type ? message_make(request->message->channel, type, request->supervisor->kernel_session,
                               request->message, content)
                : NULL;
}

void requests_add_error(struct buffer *content, const char *ename, const char *text)
{
    AUTO_FREE char *line = xasprintf("\033[31m%s\033[0m: %s", ename, text);
    buffer_printf(content, "{\"status\":\"error\",\"ename\":\"%s\",\"evalue\":", ename);
    scan_quote(content, bytes_of(text));
    buffer_add_text(content, ",\"traceback\":[");
    scan_quote(content, bytes_of(line));
    buffer_add_text(content, "]}");
}

bool requests_working(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->message->channel != CHANNEL_CONTROL)
            return true;
    return false;
}

unsigned requests_running(const struct supervisor *s, const struct request *except)
{
    unsigned count = 0;
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        count += request != except && request->stage == STAGE_SENT && requests_is_cell(request);
    return count;
}

bool requests_in_hand(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->stage == STAGE_SENT && request->message->channel != CHANNEL_CONTROL)
            return true;
    return false;
}

struct request *requests_find(struct supervisor *s, struct bytes id)
{
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (bytes_equal(request->message->id, id))
            break;
    return request;
}

void requests_advance(struct supervisor *s)
{
    event_active(s->advance, EV_TIMEOUT, 0);
}

void requests_restart(struct supervisor *s)
{
    s->failures = 0;
    free(TAKE(s->pending_notice));
    own_image_forget(s);
    lifecycle_restart(&s->life);
}
