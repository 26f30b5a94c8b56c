/* Lists of sessions, which can be very long: each is written a few at a time, as it is read. */
#include "base/json_view.h"
#include "base/timer.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/status_poll.h"

/* On one turn of the loop. */
#define MAX_WRITTEN (8 * KIB)
#define MAX_EXAMINED 1024
#define TURN 0.001

struct listing {
    struct request *request;
    const struct tenant *tenant;
    struct registry_cursor cursor; /* at the last that was examined */
    struct event *step;
    bool begun;

    bool names_only; /* of every tenant */
    uint64_t limit, count;
    char *status;     /* or NULL */
    json_t *metadata; /* that must all match */
};

static void listing_free(struct listing *listing)
{
    event_free(listing->step);
    free(listing->status);
    json_decref(listing->metadata);
    free(listing);
}

static bool has_status(const struct gateway_session *session, const char *status)
{
    struct bytes told = scan_get(bytes_of(session->description), "state");
    return told.data ? scan_equals(told, status) : same(session_status_name(session), status);
}

static bool is_wanted(const struct listing *listing, const struct gateway_session *session)
{
    if (listing->names_only)
        return session_has_name(session);
    const char *key;
    json_t *value;
    json_object_foreach (listing->metadata, key, value)
        if (!json_equal(value, json_object_get(session->record.metadata, key)))
            return false;
    return registry_may_use(listing->request->token, session) &&
           (!listing->status || has_status(session, listing->status));
}

static void add(struct listing *listing, struct buffer *out, const struct gateway_session *session)
{
    if (listing->names_only) {
        buffer_printf(out, "%s\n", session->record.name);
        return;
    }
    AUTO_JSON json_t *described = api_describe(session);
    buffer_add_text(out, listing->count++ ? "," : "");
    tree_dump(out, described);
}

/* True once the list is whole. */
static bool add_some(struct listing *listing, struct buffer *out)
{
    for (size_t i = 0; i < MAX_EXAMINED && out->size < MAX_WRITTEN; i++) {
        const struct gateway_session *session = registry_after(listing->tenant, listing->cursor);
        if (!session && listing->names_only && STAILQ_NEXT(listing->tenant, next)) {
            listing->tenant = STAILQ_NEXT(listing->tenant, next);
            listing->cursor = (struct registry_cursor){0};
            continue;
        }
        if (!session) {
            buffer_add_text(out, listing->names_only ? "" : "]}");
            return true;
        }
        bool wanted = is_wanted(listing, session);
        if (wanted && listing->limit && listing->count == listing->limit) {
            buffer_printf(out, "],\"next\":\"%.5f_%s\"}", listing->cursor.created,
                          listing->cursor.id.text);
            return true;
        }
        if (wanted)
            add(listing, out, session);
        listing->cursor = (struct registry_cursor){session->record.created, session->record.id};
    }
    return false;
}

static void step_soon(void *argument)
{
    struct listing *listing = argument;
    timer_start(listing->step, request_take_turn(listing->request, TURN));
}

static void on_step(UNUSED int fd, UNUSED short what, void *argument)
{
    static const struct request_handlers HANDLERS = {.gone = step_soon, .drained = step_soon};
    struct listing *listing = argument;
    struct request *request = listing->request;
    const char *type = listing->names_only ? "text/plain" : "application/json";
    AUTO_BUFFER struct buffer out = {0};
    if (!listing->begun && !listing->names_only)
        buffer_add_text(&out, "{\"sessions\":[");
    bool whole = *request_abandoned(request) || add_some(listing, &out);
    if (whole && !listing->begun) {
        request_reply_buffer(request, 200, type, &out);
        listing_free(listing);
        return;
    }
    if (!listing->begun) {
        request_stream(request, 200, type, SIZE_UNKNOWN);
        request_follow(request, &HANDLERS, listing);
        listing->begun = true;
    }
    request_write(request, buffer_view(&out));
    if (whole) {
        request_end(request);
        listing_free(listing);
    } else if (out.size == 0) {
        step_soon(listing);
    }
}

static struct listing *listing_new(struct request *request, const struct tenant *tenant)
{
    struct listing *listing = xmalloc(sizeof *listing);
    *listing = (struct listing){request, tenant,
                                .step = evtimer_new(request->gateway->loop, on_step, listing)};
    return listing;
}

/* As `next` gave it, or a session's name. */
static int read_cursor(struct listing *listing, const char *after, struct error *err)
{
    const struct request *request = listing->request;
    char *rest;
    listing->cursor.created = strtod(after, &rest);
    if (*rest == '_' && uuid_valid(rest + 1)) {
        memcpy(listing->cursor.id.text, rest + 1, sizeof listing->cursor.id.text);
        return 0;
    }
    const struct gateway_session *session = registry_find(request->gateway, request->token, after);
    if (!session)
        return error_usage(err, "\"after\" must be the last page's \"next\"");
    listing->cursor = (struct registry_cursor){session->record.created, session->record.id};
    return 0;
}

static bool is_status(const char *text)
{
    static const char *const STATUSES[] = {"starting", "idle", "busy", "frozen", "dead", "ended"};
    for (size_t i = 0; i < COUNT_OF(STATUSES); i++)
        if (same(text, STATUSES[i]))
            return true;
    return false;
}

static int read_query(struct listing *listing, struct error *err)
{
    const struct request *request = listing->request;
    const char *limit = request_query(request, "limit"), *after = request_query(request, "after");
    const char *status = request_query(request, "status");
    AUTO_JSON json_t *number = limit ? tree_text(bytes_of(limit)) : NULL;
    if (limit && (measure_read(MEASURE_COUNT, number, &listing->limit, err) < 0 || !listing->limit))
        return error_usage(err, "\"limit\" must be a whole number above 0");
    if (status && *status && !is_status(status))
        return error_usage(err, "\"status\" must be starting, idle, busy, frozen, dead or ended");
    listing->status = status && *status ? xstrdup(status) : NULL;
    listing->metadata = request_queries(request, "metadata.");
    return after && *after ? read_cursor(listing, after, err) : 0;
}

void api_list_sessions(struct request *request)
{
    struct gateway *gateway = request->gateway;
    struct listing *listing =
        listing_new(request, tenants_get(gateway->tenants, request->token->tenant));
    struct error err;
    if (read_query(listing, &err) < 0) {
        request_fail(request, &err);
        listing_free(listing);
        return;
    }
    struct status_poll *poll = status_poll_new(gateway, step_soon, listing);
    struct gateway_session *session;
    LIST_FOREACH (session, &gateway->linked, linked)
        if (session->tenant == listing->tenant)
            status_poll_add(poll, session);
}

void api_list_names(struct request *request)
{
    if (!request->token->sees_all) {
        request_refuse(request, 403, "forbidden", "only an operator's token may list every name");
        return;
    }
    struct listing *listing = listing_new(request, STAILQ_FIRST(&request->gateway->tenants->all));
    listing->names_only = true;
    step_soon(listing);
}
