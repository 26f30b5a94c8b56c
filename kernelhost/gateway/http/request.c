/* Reading a request. */
#include <ctype.h>
#include <netdb.h>
#include <strings.h>

#include "kernelhost/gateway/http/exchange.h"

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

struct selection {
    const char *prefix;
    json_t *found;
};

static enum MHD_Result select_value(void *context, enum MHD_ValueKind kind, const char *given,
                                    const char *value)
{
    const struct selection *selection = context;
    AUTO_FREE char *name = xstrdup(given);
    for (char *letter = name; kind == MHD_HEADER_KIND && *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (starts_with(name, selection->prefix))
        json_object_set_new_nocheck(selection->found, name + strlen(selection->prefix),
                                    tree_text(bytes_of(value ? value : "")));
    return MHD_YES;
}

static json_t *select_values(const struct request *request, enum MHD_ValueKind kind,
                             const char *prefix)
{
    struct selection selection = {prefix, json_object()};
    MHD_get_connection_values(exchange_of(request)->connection, kind, select_value, &selection);
    return selection.found;
}

json_t *request_queries(const struct request *request, const char *prefix)
{
    return select_values(request, MHD_GET_ARGUMENT_KIND, prefix);
}

json_t *request_headers(const struct request *request, const char *prefix)
{
    return select_values(request, MHD_HEADER_KIND, prefix);
}

char *request_peer(const struct request *request)
{
    struct MHD_Connection *connection = exchange_of(request)->connection;
    char host[NI_MAXHOST];
    const union MHD_ConnectionInfo *info =
        connection ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS) : NULL;
    if (!info || getnameinfo(info->client_addr, sizeof(struct sockaddr_in6), host, sizeof host,
                             NULL, 0, NI_NUMERICHOST) != 0)
        return NULL;
    return xstrdup(host);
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

json_t *request_json(struct request *request)
{
    struct bytes text = buffer_view(&request->body);
    if (bytes_start_with(text, "\xEF\xBB\xBF"))
        text = bytes_after(text, 3);
    if (bytes_trim(text).size == 0)
        return json_object();
    if (exchange_of(request)->depth > REQUEST_MAX_DEPTH) {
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
