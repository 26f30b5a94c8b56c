/*
 * The operator's page, and the calls that it makes. Those are the page's own and no interface.
 * Any operator sees every session's name and use. A tenant's code, and acting on its sessions, take
 * that tenant's token or the right to inspect, whose use is audited.
 */
#include "base/assets.h"
#include "base/clock.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/console/cells.h"
#include "kernelhost/gateway/dialects/console/history.h"
#include "kernelhost/gateway/sessions/snapshots.h"
#include "kernelhost/gateway/sessions/status_poll.h"

#define FOLDER "kernelhost/gateway/dialects/console/"
#define PAGE_SIZE 50
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static void send_page(struct request *request)
{
    request_add_header(request, "Content-Security-Policy", CONTENT_POLICY);
    request_reply(request, 200, "text/html; charset=utf-8", asset_get(FOLDER "page.html"));
}

static void send_script(struct request *request)
{
    request_reply(request, 200, "text/javascript", asset_get(FOLDER "page.js"));
}

static void send_style(struct request *request)
{
    request_reply(request, 200, "text/css", asset_get(FOLDER "page.css"));
}

static bool is_operator(struct request *request)
{
    if (!request->token->sees_all)
        request_refuse(
            request, 403, "forbidden",
            "the console needs an operator's token: `kernelhost token create --operator`");
    return request->token->sees_all;
}

static bool may_inspect(const struct token *token, const struct gateway_session *session)
{
    return token->inspects || registry_may_use(token, session);
}

static void audit_use(const struct request *request, const struct gateway_session *session,
                      const char *what)
{
    if (!registry_may_use(request->token, session))
        audit_write(request->gateway->audit, "inspected", request->token, &session->record,
                    json_pack("{ss}", "what", what));
}

/* The list */

struct page {
    struct request *request;
    const char *words;
    size_t skip, count, matches;
    struct gateway_session *sessions[PAGE_SIZE];
};

static void consider(struct page *page, struct gateway_session *session)
{
    const struct record *record = &session->record;
    if (page->words && !strcasestr(record->name, page->words) &&
        !strcasestr(record->tenant, page->words) && !starts_with(record->id.text, page->words))
        return;
    if (page->matches++ >= page->skip && page->count < PAGE_SIZE)
        page->sessions[page->count++] = session_retain(session);
}

/* Those that run come first, and then each tenant's others from the newest. */
static void fill_page(struct page *page, struct gateway *gateway)
{
    struct gateway_session *session;
    const struct tenant *tenant;
    LIST_FOREACH (session, &gateway->linked, linked)
        if (session->tenant && !session->deleted)
            consider(page, session);
    STAILQ_FOREACH(tenant, &gateway->tenants->all, next)
    for (size_t i = tenant->session_count; i-- > 0;)
        if (!session_is_running(tenant->sessions[i]))
            consider(page, tenant->sessions[i]);
}

/* A cell is audited once for each token that is shown it, however often the page asks. */
static json_t *describe_cell(const struct request *request, struct gateway_session *session)
{
    struct started_cell *cell = &session->cell;
    bool is_shown = may_inspect(request->token, session);
    if (session->state != SESSION_BUSY || !cell->code)
        return NULL;
    if (is_shown && !strings_contain(&cell->shown_to, request->token->id)) {
        strings_add(&cell->shown_to, request->token->id);
        audit_use(request, session, "running cell");
    }
    return json_pack("{sf so*}", "seconds", clock_now() - cell->started, "code",
                     is_shown ? tree_text(bytes_of(cell->code)) : NULL);
}

static json_t *describe(const struct request *request, struct gateway_session *session)
{
    struct error ignored;
    AUTO_JSON json_t *live =
        session->description ? tree_parse(bytes_of(session->description), &ignored) : NULL;
    json_t *row = record_describe(&session->record, live, session_status_name(session));
    json_object_del(row, "metadata");
    json_object_update_new(row, json_pack("{ss sf sb so*}", "tenant", session->record.tenant,
                                          "quiet", clock_wall() - session->last_activity, "open",
                                          may_inspect(request->token, session), "cell",
                                          describe_cell(request, session)));
    return row;
}

static void on_polled(void *argument)
{
    AUTO_FREE struct page *page = argument;
    struct request *request = page->request;
    json_t *rows = json_array();
    for (size_t i = 0; i < page->count; i++) {
        json_array_append_new(rows, describe(request, page->sessions[i]));
        session_release(&page->sessions[i]);
    }
    request_reply_json(request, 200,
                       json_pack("{so sI si so}", "sessions", rows, "matches",
                                 (json_int_t)page->matches, "page_size", PAGE_SIZE, "history",
                                 history_describe(request->dialect_state)));
}

static void send_overview(struct request *request)
{
    if (!is_operator(request))
        return;
    const char *skip = request_query(request, "skip");
    struct page *page = xmalloc(sizeof *page);
    *page = (struct page){request, request_query(request, "search"),
                          skip ? strtoul(skip, NULL, 10) : 0};
    fill_page(page, request->gateway);
    struct status_poll *poll = status_poll_new(request->gateway, on_polled, page);
    for (size_t i = 0; i < page->count; i++)
        if (session_is_running(page->sessions[i]))
            status_poll_add(poll, page->sessions[i]);
}

/* One session */

static struct gateway_session *open_session(struct request *request, const char *what)
{
    if (!is_operator(request))
        return NULL;
    struct gateway_session *session = registry_find_id(request->gateway, request->captures[0]);
    if (!session) {
        request_refuse(request, 404, "not_found", "there is no such session");
    } else if (!may_inspect(request->token, session)) {
        request_refuse(request, 403, "forbidden",
                       "that is another tenant's session; it takes a token made with --inspect");
    } else {
        audit_use(request, session, what);
        return session;
    }
    return NULL;
}

static void send_cells(struct request *request)
{
    const struct gateway_session *session = open_session(request, "cells");
    if (session)
        console_send_cells(request, session);
}

static void on_done(void *request, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

static void on_interrupted(void *request, UNUSED const struct message *reply,
                           const struct error *err)
{
    on_done(request, err);
}

static void on_rested(void *request, UNUSED json_t *result, const struct error *err)
{
    on_done(request, err);
}

static void interrupt(struct request *request)
{
    struct gateway_session *session = open_session(request, "interrupt");
    struct error err;
    if (session && !session_is_running(session))
        on_done(request, NULL);
    else if (session && session_ask(session, CHANNEL_CONTROL, "interrupt_request", BYTES("{}"),
                                    on_interrupted, request, &err) < 0)
        on_done(request, &err);
}

static void rest(struct request *request)
{
    struct gateway_session *session = open_session(request, "rest");
    struct error err;
    if (session && session_rest(session, REST_IF_SAVED, on_rested, request, &err) < 0)
        on_done(request, &err);
}

static void *start(struct gateway *gateway)
{
    return history_start(gateway);
}

static void stop(void *history)
{
    history_stop(history);
}

static const struct route ROUTES[] = {
    {"GET", "/console", send_page, ROUTE_OPEN},
    {"GET", "/console/page.js", send_script, ROUTE_OPEN},
    {"GET", "/console/page.css", send_style, ROUTE_OPEN},
    {"GET", "/console/overview", send_overview},
    {"GET", "/console/sessions/:id/cells", send_cells},
    {"POST", "/console/sessions/:id/interrupt", interrupt},
    {"POST", "/console/sessions/:id/rest", rest},
    {0},
};

static const struct dialect CONSOLE_DIALECT = {"console", ROUTES, .start = start, .stop = stop};
REGISTER_DIALECT(CONSOLE_DIALECT);
