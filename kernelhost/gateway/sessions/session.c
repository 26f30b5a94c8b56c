#include "kernelhost/gateway/sessions/session.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/json_view.h"
#include "base/log.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/prepared.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"
#include "protocol/link.h"

struct uuid gateway_new_id(const struct gateway *gateway)
{
    struct uuid id = uuid_new();
    if (gateway->settings->host_number != ONLY_HOST) {
        AUTO_FREE char *group = xasprintf("8%03u", (unsigned)gateway->settings->host_number);
        memcpy(id.text + strlen("xxxxxxxx-xxxx-"), group, strlen("8NNN"));
    }
    return id;
}

struct gateway_session *session_new(struct gateway *gateway, struct record *record)
{
    struct gateway_session *session = xmalloc(sizeof *session);
    *session = (struct gateway_session){
        .gateway = gateway,
        .record = *record,
        .last_activity = clock_wall(),
        .references = 1,
        .calls.list = TAILQ_HEAD_INITIALIZER(session->calls.list),
    };
    for (size_t i = 0; i < gateway->profile_count && record->profile; i++)
        if (same(gateway->profiles[i]->profile->name, record->profile))
            session->resolved = gateway->profiles[i];
    *record = (struct record){0};
    return session;
}

struct gateway_session *session_retain(struct gateway_session *session)
{
    session->references++;
    return session;
}

static void forget_cell(struct gateway_session *session)
{
    free_pointer(&session->cell.code);
    strings_free(&session->cell.shown_to);
}

void session_release(struct gateway_session **variable)
{
    struct gateway_session *session = TAKE(*variable);
    if (!session || --session->references)
        return;
    record_free(&session->record);
    forget_cell(session);
    free(session);
}

bool session_has_name(const struct gateway_session *session)
{
    return !same(session->record.name, session->record.id.text);
}

void sessions_running(struct gateway *gateway, void (*visit)(struct gateway_session *session))
{
    for (struct gateway_session *session = LIST_FIRST(&gateway->linked), *following; session;
         session = following) {
        following = LIST_NEXT(session, linked);
        if (session->tenant && !session->deleted)
            visit(session);
    }
}

const char *session_status_name(const struct gateway_session *session)
{
    static const char *const NAMES[] = {"ended", "starting", "idle", "busy"};
    return NAMES[session->state];
}

static void update_state(struct gateway_session *session)
{
    enum session_status before = session->state;
    if (!session->link)
        session->state = SESSION_ENDED;
    else if (session->running)
        session->state = SESSION_BUSY;
    else
        session->state = session->ready ? SESSION_IDLE : SESSION_STARTING;
    if (session->state != before && session->changed)
        session->changed(session, session->changed_context);
}

void session_watch(struct gateway_session *session, session_watcher *changed, void *context)
{
    session->changed = changed;
    session->changed_context = context;
}

static bool tells_of_cells(const struct message *message)
{
    return scan_number(message_field(message, "running"), 0) > 0;
}

void session_take_description(struct gateway_session *session, const struct message *reply)
{
    struct bytes state = message_field(reply, "state");
    free(session->description);
    session->description = bytes_dup(reply->parts[PART_CONTENT]);
    usage_report(session, message_field(reply, "usage"));
    session->ready = !scan_equals(state, "starting") && !scan_equals(state, "dead");
    session->running = tells_of_cells(reply);
    update_state(session);
    session->failed = !session->tenant && scan_equals(state, "dead");
    if (session->failed && session->changed)
        session->changed(session, session->changed_context);
}

static void audit(const struct gateway_session *session, const char *event, json_t *details)
{
    if (session->tenant)
        audit_write(session->gateway->audit, event, NULL, &session->record, details);
    else
        json_decref(details);
}

/* The code itself may be confidential, and the journal has it. */
static void account_for_cell(struct gateway_session *session, struct bytes verdict)
{
    AUTO_BUFFER struct buffer code = {0};
    scan_string(&code, scan_get(verdict, "code"));
    struct digest digest = digest_of(buffer_view(&code));
    AUTO_FREE char *status = scan_dup(scan_get(verdict, "status"));
    audit(session, "execute",
          json_pack("{ss? ss sf}", "status", status, "code_sha256", digest_hex(&digest), "wall_ms",
                    scan_number(scan_get(scan_get(verdict, "usage"), "wall_ms"), 0)));
    if (session->tenant)
        count_cell(&session->tenant->counters, verdict);
}

static void take_notice(struct gateway_session *session, const struct message *notice)
{
    struct bytes content = notice->parts[PART_CONTENT];
    struct error err;
    if (message_is(notice, "cell_started")) {
        session->running = true;
        usage_begin_cell(session);
        forget_cell(session);
        session->cell = (struct started_cell){scan_dup(message_field(notice, "code")), clock_now()};
        session->last_activity = clock_wall();
    } else if (message_is(notice, "cell_ended")) {
        session->running = tells_of_cells(notice);
        session->last_activity = clock_wall();
        account_for_cell(session, content);
        usage_end_cell(session, content);
        forget_cell(session);
        uploads_measure_again(session);
    } else if (message_is(notice, "kernel_started")) {
        session->ready = true;
    } else if (message_is(notice, "kernel_ended")) {
        usage_report(session, message_field(notice, "usage"));
        session->ready = false;
        audit(session, "kernel_ended", tree_parse(content, &err));
    } else if (message_is(notice, "egress") &&
               audit_admits(session->gateway->audit, &session->egress, "egress",
                            &session->record)) {
        audit(session, "egress", tree_parse(content, &err));
    }
    update_state(session);
}

static void on_message(void *owner, struct message *message)
{
    struct gateway_session *session = owner;
    /* Whatever began in the jail has a request as its parent, and a notice has none. */
    if (message->channel == CHANNEL_HOST && message->parent_id.size == 0)
        take_notice(session, message);
    else
        calls_deliver(session, message);
}

static void open_link(struct gateway_session *session, int socket);

/* A supervisor may drop a link and live on, and then it must still be counted, and stopped. */
static bool reconnect(struct gateway_session *session)
{
    if (!session->description)
        return false; /* it dropped this link without a word, and would drop the next */
    struct error err;
    int socket = session_connect(session->gateway->state->sessions, session->record.id.text, &err);
    if (socket < 0)
        return false;
    link_free(&session->link);
    free_pointer(&session->description);
    open_link(session, socket);
    calls_settle(session, false);
    session_describe(session, NULL, NULL);
    if (session->deleted)
        session_stop(session);
    return true;
}

static void on_closed(void *owner, const struct error *err)
{
    struct gateway_session *session = owner;
    if (err)
        log_warning(session->record.id.text, "lost the supervisor: %s", err->text);
    if (reconnect(session))
        return;
    if (session->tenant && !session->deleted) {
        audit(session, "session_ended", NULL);
        session->last_activity = clock_wall();
        usage_settle(session);
    }
    session_drop_link(session);
}

void session_drop_link(struct gateway_session *session)
{
    if (!session->link)
        return;
    /* If the kernel was still up then the supervisor was killed, and a cell may have begun. */
    bool orderly = session->state == SESSION_STARTING;
    link_free(&session->link);
    LIST_REMOVE(session, linked);
    audit_report_skipped(session->gateway->audit, &session->egress, &session->record);
    if (session->charged)
        tenant_refund(session->tenant, session->record.limits.quota.memory);
    session->charged = session->ready = false;
    session->running = false;
    free_pointer(&session->description);
    update_state(session);
    room_review(session->gateway);
    calls_settle(session, orderly);
    session_release(&session);
}

static void open_link(struct gateway_session *session, int socket)
{
    static const struct link_handlers HANDLERS = {.message = on_message, .closed = on_closed};
    session->link = link_new(session->gateway->loop, socket, &HANDLERS, session);
    calls_tell(session, "attach", BYTES("{\"watch\":true}"));
}

void session_adopt(struct gateway_session *session, int socket)
{
    open_link(session_retain(session), socket);
    LIST_INSERT_HEAD(&session->gateway->linked, session, linked);
    session_describe(session, NULL, NULL); /* for what happened before we watched */
    update_state(session);
}

int session_launch(struct gateway_session *session, struct error *err)
{
    const struct gateway *gateway = session->gateway;
    struct session_order order = {
        .id = session->record.id,
        .limits = session->record.limits,
        .datasets = record_dataset_bits(&session->record, session->resolved->profile),
        .detached = !gateway->settings->temporary,
        .snapshots = true,
        .prepares = session->prepares,
    };
    if (session->record.tenant)
        snprintf(order.tenant, sizeof order.tenant, "%s", session->record.tenant);
    while (gateway->profiles[order.resolved] != session->resolved)
        order.resolved++;

    int socket = launcher_order(gateway->launcher, &order, err);
    if (socket < 0 && err->number == EADDRINUSE)
        socket = session_connect(gateway->state->sessions, order.id.text, err);
    if (socket < 0) {
        /* Whatever it was, it is no fault of the client's. */
        err->number = err->number == EAGAIN ? ETIME : err->number == ENOSPC ? ENOSPC : 0;
        error_as(err, ERROR_FAILED);
        return error_wrap(err, "cannot start the session");
    }
    session_adopt(session, socket);
    return 0;
}

void session_tell_claim(struct gateway_session *session, const json_t *env)
{
    AUTO_JSON json_t *claim =
        json_pack("{ss ss sO* sO*}", "tenant", session->record.tenant, "name", session->record.name,
                  "env", env, "prepared", json_object_get(session->record.notes, PREPARED_NOTE));
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, claim);
    calls_tell(session, "claim", buffer_view(&content));
}

void session_claim(struct gateway_session *session, const json_t *env, bool is_new)
{
    session_tell_claim(session, env);
    room_take(session, is_new);
}

int session_check(const struct gateway_session *session, struct error *err)
{
    if (session->deleted)
        return error_because(err, ENOENT, "the session was deleted");
    if (session->record.damage)
        return error_because(err, EUCLEAN,
                             "this session's record is damaged (%s). Its files are kept: have the "
                             "operator restore the record, or delete the session",
                             session->record.damage);
    return 0;
}

int session_wake(struct gateway_session *session, struct error *err)
{
    if (session_check(session, err) < 0)
        return -1;
    if (session->link)
        return 0;
    if (session->gateway->stopping)
        return error_because(err, ESHUTDOWN, "the server is stopping; try again shortly");
    if (!session->resolved)
        return error_because(err, EEXIST,
                             "this session's profile, \"%s\", is no longer served; "
                             "serve it again, or delete the session",
                             session->record.profile);
    if (room_check(session->gateway, session->tenant, session->record.limits.quota.memory, err) <
            0 ||
        session_launch(session, err) < 0)
        return -1;
    session_claim(session, session->record.env, false);
    session->last_activity = clock_wall();
    audit(session, "session_resumed", NULL);
    return 0;
}

int session_open_socket(struct gateway_session *session, struct error *err)
{
    if (session_wake(session, err) < 0)
        return -1;
    int socket = session_connect(session->gateway->state->sessions, session->record.id.text, err);
    if (socket < 0 && (err->number == ECONNREFUSED || err->number == ENOENT))
        return error_because(err, EAGAIN, "the session is just ending; try again");
    return socket;
}

void session_stop(struct gateway_session *session)
{
    if (session->link)
        calls_tell(session, "stop", session->deleted ? BYTES("{\"now\":true}") : BYTES("{}"));
}
