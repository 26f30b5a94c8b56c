#include "kernelhost/gateway/access/admission.h"

#include <math.h>

#include "base/log.h"
#include "base/text.h"
#include "kernelhost/gateway/access/session_token.h"

#define MAX_LOGGED_METHOD 16
#define MAX_LOGGED_PATH 256

static struct token *identify(const struct admission *admission, struct request *request)
{
    if (request->dialect->authenticate)
        return token_retain(request->dialect->authenticate(request));
    const char *secret = request_credential(request);
    struct token *stored = tokens_check(admission->tokens, secret);
    return stored ? token_retain(stored) : session_token_check(admission->tokens, secret);
}

static bool admit_route(struct request *request, const struct route *route)
{
    const struct token *token = request->token;
    if (!token) {
        request_add_header(request, "WWW-Authenticate", "Bearer");
        request_refuse(request, 401, "unauthorized",
                       "the token is missing, wrong, expired or revoked; "
                       "send one as \"Authorization: Bearer TOKEN\"");
    } else if (token->parent && !(route->flags & ROUTE_SESSION_TOKEN)) {
        request_refuse(request, 403, "forbidden",
                       "a session's token serves only for its executions and its files");
    } else if (token->read_only && !same(route->method, "GET")) {
        request_refuse(request, 403, "forbidden",
                       "this token is read-only: it can follow executions and download files");
    } else {
        return true;
    }
    return false;
}

static bool admit_rate(struct request *request, struct tenant *tenant)
{
    double wait = tenant_spend_request(tenant);
    if (wait == 0)
        return true;
    AUTO_FREE char *seconds = xasprintf("%.0f", ceil(wait));
    request_add_header(request, "Retry-After", seconds);
    request_refuse(request, 429, "rate_limited", "too many requests; try again in %s s", seconds);
    return false;
}

static struct tenant *tenant_of(const struct admission *admission, const struct request *request)
{
    return request->token ? tenants_get(admission->tenants, request->token->tenant) : NULL;
}

static bool admit(void *admission, struct request *request, const struct route *route)
{
    request->token = identify(admission, request);
    struct tenant *tenant = tenant_of(admission, request);
    if (tenant)
        request->share = &tenant->share;
    return route->flags & ROUTE_OPEN ||
           (admit_route(request, route) && admit_rate(request, tenant));
}

/* The query is left out of both logs, since a token may be in it. */
static void on_refused(void *owner, const struct request *request, const struct refusal *refusal)
{
    const struct admission *admission = owner;
    AUTO_FREE char *peer = request_peer(request);
    audit_refusal(admission->audit, request->token,
                  json_pack("{si ss so so ss* ss}", "status", refusal->status, "reason",
                            refusal->reason, "method",
                            tree_text(bytes_first(bytes_of(request->method), MAX_LOGGED_METHOD)),
                            "path", tree_text(utf8_head(bytes_of(request->path), MAX_LOGGED_PATH)),
                            "peer", peer, "request", request->id));
    if (refusal->status == 500)
        log_error(request->token ? request->token->tenant : NULL, "%s (request %s)",
                  refusal->message, request->id);
}

static void on_answered(void *owner, const struct request *request, unsigned status, double seconds)
{
    const struct admission *admission = owner;
    struct tenant *tenant = tenant_of(admission, request);
    count_request(tenant ? &tenant->counters : &admission->tenants->strangers, status, seconds);
    if (admission->tenants->settings->log_requests)
        log_info(tenant ? tenant->name : NULL, "%.*s %.*s %u in %.1f ms (request %s)",
                 MAX_LOGGED_METHOD, request->method, MAX_LOGGED_PATH, request->path, status,
                 seconds * 1e3, request->id);
}

const struct http_handlers ADMISSION_HANDLERS = {admit, on_refused, on_answered};
