/* Lists of sandboxes, in pages. A page's token is the time at which its last entry was created. */
#include <math.h>
#include <microhttpd.h>
#include <time.h>

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

void reply_with_page(struct request *request,
                     bool (*wanted)(const struct request *, const struct gateway_session *),
                     json_t *(*describe)(const struct gateway_session *))
{
    const struct tenant *tenant = tenants_get(request->gateway->tenants, request->token->tenant);
    const char *limit = request_query(request, "limit"),
               *token = request_query(request, "nextToken");
    bool ascending = bytes_is(bytes_of(request_query(request, "order")), "asc");
    size_t most = limit ? MAX(strtoul(limit, NULL, 10), 1) : SIZE_MAX;
    double last = token && *token ? strtod(token, NULL) : ascending ? 0 : INFINITY;
    json_t *page = json_array();
    for (size_t i = 0; i < tenant->session_count; i++) {
        const struct gateway_session *each =
            tenant->sessions[ascending ? i : tenant->session_count - 1 - i];
        if ((ascending ? each->record.created <= last : each->record.created >= last) ||
            !registry_may_use(request->token, each) || !wanted(request, each))
            continue;
        if (json_array_size(page) == most) {
            AUTO_FREE char *next = xasprintf("%.17g", last);
            request_add_header(request, "X-Next-Token", next);
            break;
        }
        json_array_append_new(page, describe(each));
        last = each->record.created;
    }
    request_reply_json(request, 200, page);
}

/* The SDKs escape each key and value twice inside the query's own escaping. */
static char *unescape_twice(struct bytes text)
{
    char *plain = bytes_dup(text);
    MHD_http_unescape(plain);
    MHD_http_unescape(plain);
    return plain;
}

/* RFC 3339. NAN if it is not. */
static double parse_time(const char *text)
{
    struct tm time = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%T", &time);
    char *zone = (char *)rest;
    double fraction = rest && *rest == '.' ? strtod(rest, &zone) : 0;
    if (!rest || (*zone && !strptime(zone, "%z", &time)))
        return NAN;
    double offset = (double)time.tm_gmtoff;
    return (double)timegm(&time) + fraction - offset;
}

static bool matches(const struct request *request, const struct gateway_session *sandbox)
{
    const char *states = request_query(request, "state");
    const char *template = request_query(request, "template");
    const char *after = request_query(request, "startedAfter");
    if (!sandbox_note(sandbox) ||
        (states && !strstr(states, sandbox_is_paused(sandbox) ? "paused" : "running")) ||
        (template && !same(template, tree_string(sandbox_note(sandbox), "template", ""))) ||
        (after && sandbox->record.created < parse_time(after)))
        return false;
    struct bytes pairs = bytes_of(request_query(request, "metadata")), pair, name;
    while (bytes_split(&pairs, '&', &pair) && bytes_split(&pair, '=', &name)) {
        AUTO_FREE char *key = unescape_twice(name), *wanted = unescape_twice(pair);
        const char *value =
            tree_string(json_object_get(sandbox_note(sandbox), "metadata"), key, NULL);
        if (!value || !same(value, wanted))
            return false;
    }
    return true;
}

void sandboxes_list(struct request *request)
{
    const char *after = request_query(request, "startedAfter");
    if (after && isnan(parse_time(after)))
        request_refuse(request, 400, "bad_request", "Give startedAfter as 2026-01-31T12:00:00Z.");
    else
        reply_with_page(request, matches, sandboxes_describe);
}
