/* Reading a request, and the replies that are sent whole. */
#include <ctype.h>
#include <netdb.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "kernelhost/gateway/http/exchange.h"
#include "kernelhost/state/audit.h"

#define MAX_LOGGED_PATH 256
#define RETRY_AFTER "5"

static const char *look_up(const struct request *request, enum MHD_ValueKind kind, const char *name)
{
    struct MHD_Connection *connection = exchange_of(request)->connection;
    return connection ? MHD_lookup_connection_value(connection, kind, name) : NULL;
}

const char *request_header(const struct request *request, const char *name)
{
    return look_up(request, MHD_HEADER_KIND, name);
}

struct gathering {
    const char *name;
    struct strings values;
};

static enum MHD_Result gather_line(void *context, UNUSED enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    struct gathering *gathering = context;
    if (strcasecmp(name, gathering->name) == 0)
        strings_adopt(&gathering->values, bytes_dup(bytes_trim(bytes_of(value))));
    return MHD_YES;
}

char *request_header_list(const struct request *request, const char *name)
{
    struct gathering gathering = {name};
    MHD_get_connection_values(exchange_of(request)->connection, MHD_HEADER_KIND, gather_line,
                              &gathering);
    char *list = strings_join(&gathering.values, ",");
    strings_free(&gathering.values);
    return list;
}

const char *request_query(const struct request *request, const char *name)
{
    return look_up(request, MHD_GET_ARGUMENT_KIND, name);
}

const char *request_credential(const struct request *request)
{
    static const char *const SCHEMES[] = {"token ", "bearer "};
    const char *header = request_header(request, "Authorization");
    for (size_t i = 0; header && i < COUNT_OF(SCHEMES); i++) {
        size_t size = strlen(SCHEMES[i]);
        if (strncasecmp(header, SCHEMES[i], size) == 0)
            return header + size + strspn(header + size, " ");
    }
    return request_query(request, "token");
}

/* Counted before the parser, which recurses, is let near it. */
static bool is_too_deep(struct bytes json)
{
    bool quoted = false;
    long depth = 0;
    for (size_t i = 0; i < json.size && depth <= REQUEST_MAX_DEPTH; i++) {
        char c = json.data[i];
        if (c == '"')
            quoted = !quoted;
        else if (quoted)
            i += c == '\\';
        else
            depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    }
    return depth > REQUEST_MAX_DEPTH;
}

json_t *request_json(struct request *request)
{
    struct bytes text = buffer_view(&request->body);
    if (bytes_start_with(text, "\xEF\xBB\xBF"))
        text = bytes_after(text, 3);
    if (bytes_trim(text).size == 0)
        return json_object();
    if (is_too_deep(text)) {
        request_refuse(request, 400, "invalid_json", "the body nests more than %d levels deep",
                       REQUEST_MAX_DEPTH);
        return NULL;
    }
    struct error err;
    AUTO_JSON json_t *body = tree_parse(text, &err);
    if (json_is_object(body))
        return TAKE(body);
    if (body)
        request_refuse(request, 400, "invalid_json", "the body must be a JSON object");
    else
        request_refuse(request, 400, "invalid_json", "the body is not JSON: %s", err.text);
    return NULL;
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    strings_add(&exchange_of(request)->headers, name);
    strings_add(&exchange_of(request)->headers, value);
}

void request_reply(struct request *request, unsigned status, const char *type, struct bytes body)
{
    struct exchange *exchange = exchange_of(request);
    exchange->reply_size = body.size;
    exchange_answer(
        exchange, status, type,
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY));
    exchange_finish(exchange);
}

void request_reply_json(struct request *request, unsigned status, json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, value);
    json_decref(value);
    request_reply(request, status, "application/json", buffer_view(&text));
}

void request_reply_empty(struct request *request, unsigned status)
{
    request_reply(request, status, NULL, BYTES(""));
}

static json_t *describe_peer(struct MHD_Connection *connection)
{
    char host[NI_MAXHOST];
    const union MHD_ConnectionInfo *info =
        connection ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS) : NULL;
    if (!info || getnameinfo(info->client_addr, sizeof(struct sockaddr_in6), host, sizeof host,
                             NULL, 0, NI_NUMERICHOST) != 0)
        return NULL;
    return json_string(host);
}

/* The query is left out, since a token may be in it. */
static void record_refusal(const struct request *request, const struct refusal *refusal)
{
    audit_refusal(request->gateway->audit, request->token,
                  json_pack("{si ss so so so*}", "status", refusal->status, "reason",
                            refusal->reason, "method",
                            tree_text(bytes_first(bytes_of(request->method), 16)), "path",
                            tree_text(utf8_head(bytes_of(request->path), MAX_LOGGED_PATH)), "peer",
                            describe_peer(exchange_of(request)->connection)));
    if (refusal->status == 500)
        log_error(request->token ? request->token->tenant : NULL, "%s", refusal->message);
}

void request_refuse(struct request *request, unsigned status, const char *reason,
                    const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    utf8_repair(&sentence, buffer_view(&text));
    if (!sentence.size || !strchr(".?", sentence.data[sentence.size - 1]))
        buffer_add_char(&sentence, '.');
    sentence.data[0] = (char)toupper((unsigned char)sentence.data[0]);

    struct refusal refusal = {status, reason, sentence.data};
    record_refusal(request, &refusal);
    if ((status == 429 || status == 503) &&
        !strings_contain(&exchange_of(request)->headers, "Retry-After"))
        request_add_header(request, "Retry-After", RETRY_AFTER);
    request_reply_json(request, status,
                       request->dialect && request->dialect->explain
                           ? request->dialect->explain(request, &refusal)
                           : json_pack("{ss ss}", "reason", reason, "message", sentence.data));
}

void request_fail(struct request *request, const struct error *err)
{
    static const struct {
        int number;
        unsigned status;
        const char *reason;
    } CAUSES[] = {
        {EACCES, 403, "forbidden"},   {ENOENT, 404, "not_found"},
        {EEXIST, 409, "conflict"},    {EDQUOT, 413, "disk_quota_exceeded"},
        {EAGAIN, 429, "full"},        {ENOTSUP, 501, "not_supported"},
        {ESHUTDOWN, 503, "stopping"}, {ENOSPC, 507, "disk_full"},
    };
    if (err->kind == ERROR_USAGE) {
        request_refuse(request, 400, "invalid_request", "%s", err->text);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(CAUSES); i++) {
        if (CAUSES[i].number == err->number) {
            request_refuse(request, CAUSES[i].status, CAUSES[i].reason, "%s", err->text);
            return;
        }
    }
    request_refuse(request, 500, "internal_error", "%s", err->text);
}
