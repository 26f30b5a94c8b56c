/* From a request's head to its route, past every check that can be made before the body. */
#include <strings.h>

#include "base/file.h"
#include "base/units.h"
#include "kernelhost/gateway/http/exchange.h"
#include "kernelhost/state/session_record.h"

static bool matches(const char *pattern, const char *path, struct bytes *captures)
{
    while (*pattern) {
        if (*pattern == '*') {
            *captures = bytes_of(path);
            return true;
        }
        if (*pattern == ':') {
            *captures = (struct bytes){path, strcspn(path, "/")};
            if (captures->size == 0)
                return false;
            path += captures++->size;
            pattern += strcspn(pattern, "/");
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return *path == '\0' || same(path, "/");
}

static bool takes(const struct route *route, const char *method)
{
    return same(route->method, method) || (same(route->method, "GET") && same(method, "HEAD"));
}

/* Sets the dialect if any route has this path, and lists in `methods` those that it passed over. */
static const struct route *find_route(struct exchange *exchange, struct strings *methods)
{
    struct request *request = &exchange->request;
    const struct http_service *service = &exchange->http->service;
    for (size_t i = 0; i < service->dialect_count; i++) {
        for (const struct route *route = service->dialects[i]->routes; route->method; route++) {
            struct bytes captures[ROUTE_MAX_CAPTURES] = {0};
            if (!matches(route->pattern, request->path, captures))
                continue;
            request->dialect = service->dialects[i];
            request->dialect_state = exchange->http->states[i];
            if (!takes(route, request->method)) {
                strings_add(methods, route->method);
                continue;
            }
            for (size_t k = 0; k < ROUTE_MAX_CAPTURES && captures[k].data; k++)
                request->captures[k] = bytes_dup(captures[k]);
            return route;
        }
    }
    return NULL;
}

static bool is_listed(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (same(list->items[i], "*") || strcasecmp(list->items[i], text) == 0)
            return true;
    return false;
}

/* Against DNS rebinding: a page can point its own name at us, but cannot send another as Host. */
static bool admit_host(struct exchange *exchange)
{
    const struct strings *names = &exchange->http->settings->hosts;
    const char *header = request_header(&exchange->request, "Host");
    if (!header || (!exchange->http->loopback && names->count == 0))
        return true;
    AUTO_FREE char *host = bytes_dup(host_without_port(bytes_of(header)));
    if (host_is_address(bytes_of(host)) || strcasecmp(host, "localhost") == 0 ||
        is_listed(names, host))
        return true;
    request_refuse(&exchange->request, 403, "host_not_allowed",
                   "this server does not answer to \"%.128s\"; add it with --server-name", host);
    return false;
}

static bool admit_origin(struct request *request)
{
    const char *origin = request_header(request, "Origin"), *host = request_header(request, "Host");
    const char *authority = origin ? strstr(origin, "://") : NULL;
    if (!origin || (authority && host && strcasecmp(authority + strlen("://"), host) == 0))
        return true;
    if (!is_listed(&exchange_of(request)->http->settings->origins, origin)) {
        request_refuse(request, 403, "origin_not_allowed",
                       "pages from %.128s may not call this server; allow them with --allow-origin",
                       origin);
        return false;
    }
    request_add_header(request, "Access-Control-Allow-Origin", origin);
    request_add_header(request, "Access-Control-Expose-Headers", "*");
    request_add_header(request, "Vary", "Origin");
    return true;
}

static bool admit_head(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (exchange->has_nul) {
        request_refuse(request, 400, "invalid_request", "a URL may not contain NUL");
    } else if (exchange->http->draining) {
        request_add_header(request, "Connection", "close");
        request_refuse(request, 503, "stopping", "the server is stopping; try again shortly");
    } else {
        return admit_host(exchange) && admit_origin(request);
    }
    return false;
}

/* A caller with no token has come to an open route, and is answered even on a full server. */
static bool admit_caller(struct exchange *exchange, const struct route *route)
{
    const struct http_service *service = &exchange->http->service;
    struct request *request = &exchange->request;
    if (!service->handlers->admit(service->owner, request, route))
        return false;
    if (!request->token || peer_claim_place(exchange->peer, request))
        return true;
    request_refuse(request, 503, "too_many_connections",
                   "the server is at its limit of connections, and this tenant has its share of "
                   "them; close some, or try again shortly");
    return false;
}

static void answer_unrouted(struct request *request, const struct strings *methods)
{
    if (methods->count == 0) {
        const char *base = exchange_of(request)->http->settings->base_path;
        request_refuse(request, 404, "not_found", "there is no such route; see %s/openapi.json",
                       base ? base : "");
        return;
    }
    AUTO_FREE char *allowed = strings_join(methods, ", ");
    request_add_header(request, "Allow", allowed);
    if (!same(request->method, "OPTIONS")) {
        request_refuse(request, 405, "method_not_allowed", "this route takes %s", allowed);
        return;
    }
    const char *headers = request_header(request, "Access-Control-Request-Headers");
    request_add_header(request, "Access-Control-Allow-Methods", allowed);
    request_add_header(request, "Access-Control-Allow-Headers",
                       headers ? headers : "Authorization");
    request_add_header(request, "Access-Control-Max-Age", "600");
    request_reply_empty(request, 204);
}

static uint64_t announced_size(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");
    if (request_header(request, "Transfer-Encoding"))
        return SIZE_UNKNOWN;
    return length ? strtoull(length, NULL, 10) : 0;
}

/* A probe need not know the base path. */
static bool strip_base(struct request *request)
{
    const char *base = exchange_of(request)->http->settings->base_path;
    if (!base || same(request->path, "/healthz") || same(request->path, "/readyz"))
        return true;
    if (!path_within(request->path, base))
        return false;
    request->path += strlen(base);
    request->path = *request->path ? request->path : "/";
    return true;
}

void exchange_refuse_size(struct exchange *exchange)
{
    request_refuse(&exchange->request, 413, "body_too_large",
                   "a body may be at most %s here; upload large data as a file",
                   size_text(exchange_max_body(exchange)).text);
}

void exchange_refuse_weight(struct exchange *exchange)
{
    request_refuse(&exchange->request, 429, "too_much_in_flight",
                   "this tenant has too much data in unfinished requests and unread replies; "
                   "let those finish");
}

/* An interrupt or a deletion is how a tenant gets out of being too heavy. */
static bool may_lighten(const struct request *request)
{
    return request->body_size == 0 && !same(request->method, "GET");
}

void exchange_route(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    AUTO_STRINGS struct strings methods = {0};
    const char *id = request_header(request, "X-Request-Id");
    request->id = xstrdup(id && name_allowed(id) ? id : uuid_new().text);
    request->body_size = announced_size(request);
    const struct route *route = strip_base(request) ? find_route(exchange, &methods) : NULL;
    if (!admit_head(exchange))
        return;
    if (!route) {
        answer_unrouted(request, &methods);
        return;
    }
    if (!admit_caller(exchange, route))
        return;
    if (!(route->flags & ROUTE_STREAM_BODY) && request->body_size != SIZE_UNKNOWN &&
        request->body_size > exchange_max_body(exchange))
        exchange_refuse_size(exchange);
    else if (!exchange_weigh(exchange) && !may_lighten(request))
        exchange_refuse_weight(exchange);
    else
        exchange->route = route;
}
