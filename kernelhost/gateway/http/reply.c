/* The replies that are sent whole, refusals among them. */
#include <ctype.h>

#include "base/text.h"
#include "kernelhost/gateway/http/exchange.h"

#define RETRY_AFTER "5"
#define SMALL_REPLY (256 * KIB) /* always sent: connections bound how many there can be */

void request_add_header(struct request *request, const char *name, const char *value)
{
    strings_add(&exchange_of(request)->headers, name);
    strings_add(&exchange_of(request)->headers, value);
}

static void park(struct exchange *exchange, unsigned status, const char *type, struct buffer *body)
{
    request_discard(&exchange->request, &exchange->reply);
    exchange->reply = *body;
    *body = (struct buffer){0};
    exchange_answer(exchange, status, type,
                    MHD_create_response_from_buffer(exchange->reply.size, exchange->reply.data,
                                                    MHD_RESPMEM_PERSISTENT));
}

static void park_refusal(struct request *request, unsigned status, const char *reason,
                         const char *text)
{
    struct exchange *exchange = exchange_of(request);
    const struct http_service *service = &exchange->http->service;
    AUTO_BUFFER struct buffer sentence = {0};
    utf8_repair(&sentence, bytes_of(text));
    if (!sentence.size || !strchr(".?", sentence.data[sentence.size - 1]))
        buffer_add_char(&sentence, '.');
    sentence.data[0] = (char)toupper((unsigned char)sentence.data[0]);

    struct refusal refusal = {status, reason, sentence.data};
    service->handlers->refused(service->owner, request, &refusal);
    if ((status == 429 || status == 503) && !strings_contain(&exchange->headers, "Retry-After"))
        request_add_header(request, "Retry-After", RETRY_AFTER);
    AUTO_JSON json_t *explained =
        request->dialect && request->dialect->explain
            ? request->dialect->explain(request, &refusal)
            : json_pack("{ss ss}", "reason", reason, "message", sentence.data);
    struct buffer body = {0};
    tree_dump(&body, explained);
    park(exchange, status, "application/json", &body);
}

/* One reply by itself may pass the cap, or it could never be had. */
static bool is_too_heavy(const struct request *request, size_t size)
{
    size_t others = request->share->buffered - exchange_of(request)->weight;
    return size > SMALL_REPLY && others > REQUEST_MAX_BODY && others + size > SHARE_MAX_BUFFERED;
}

void request_reply_buffer(struct request *request, unsigned status, const char *type,
                          struct buffer *body)
{
    struct exchange *exchange = exchange_of(request);
    if (!is_too_heavy(request, body->size)) {
        park(exchange, status, type, body);
        exchange_finish(exchange);
        return;
    }
    request_discard(request, body);
    if (same(request->method, "GET")) {
        exchange_refuse_weight(exchange);
    } else {
        request_refuse(request, 507, "reply_dropped",
                       "the request was carried out, but its reply was dropped because this tenant "
                       "has too many unread; read those, and do not simply repeat this one");
    }
}

void request_reply(struct request *request, unsigned status, const char *type, struct bytes body)
{
    struct buffer copy = {0};
    buffer_add_bytes(&copy, body);
    request_reply_buffer(request, status, type, &copy);
}

void request_reply_json(struct request *request, unsigned status, json_t *value)
{
    struct buffer text = {0};
    tree_dump(&text, value);
    json_decref(value);
    request_reply_buffer(request, status, "application/json", &text);
}

void request_reply_empty(struct request *request, unsigned status)
{
    request_reply(request, status, NULL, BYTES(""));
}

void request_refuse(struct request *request, unsigned status, const char *reason,
                    const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    park_refusal(request, status, reason, buffer_view(&text).data);
    exchange_finish(exchange_of(request));
}

void exchange_answer_failure(struct exchange *exchange, const struct error *err)
{
    static const struct cause {
        int number;
        unsigned status;
        const char *reason;
    } CAUSES[] = {
        {EACCES, 403, "forbidden"},
        {ENOENT, 404, "not_found"},
        {EEXIST, 409, "conflict"},
        {EUCLEAN, 409, "damaged"},
        {EDQUOT, 413, "disk_quota_exceeded"},
        {EAGAIN, 429, "full"},
        {ENOTSUP, 501, "not_supported"},
        {ESHUTDOWN, 503, "stopping"},
        {ETIME, 503, "not_answering"},
        {ENOSPC, 507, "disk_full"},
        {0, 500, "internal_error"},
    };
    const struct cause *cause = CAUSES;
    while (cause->number && cause->number != err->number)
        cause++;
    if (err->kind == ERROR_USAGE)
        park_refusal(&exchange->request, 400, "invalid_request", err->text);
    else
        park_refusal(&exchange->request, cause->status, cause->reason, err->text);
}

void request_fail(struct request *request, const struct error *err)
{
    exchange_answer_failure(exchange_of(request), err);
    exchange_finish(exchange_of(request));
}
