/*
 * Putting a session to rest, and making room by it. While a session is going to rest, or waiting
 * for a place, its calls are held back here.
 */
#include <fcntl.h>

#include "base/json_view.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/gateway/sessions/snapshots.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/snapshots/store.h"

struct resting {
    struct gateway_session *session;
    enum rest_terms terms;
    bool accepted;
    snapshot_answer *answer;
    void *context;
    int store;
    json_int_t image;
};

static void finish(struct resting *resting, const struct error *err)
{
    AUTO_JSON json_t *result = err ? NULL : json_pack("{sI}", "image", resting->image);
    if (resting->answer)
        resting->answer(resting->context, result, err);
    close_fd(&resting->store);
    session_release(&resting->session);
    free(resting);
}

static void measure_image(void *argument)
{
    struct resting *resting = argument;
    AUTO_SNAPSHOT struct snapshot image = {0};
    struct error none;
    if (snapshot_open(resting->store, SNAPSHOT_CURRENT, &image, &none) == 0)
        resting->image = json_integer_value(json_object_get(image.manifest, "size"));
}

static void on_measured(void *resting)
{
    finish(resting, NULL);
}

static void on_ended(struct resting *resting)
{
    struct error none;
    resting->store =
        session_open_file(resting->session, SESSION_SNAPSHOTS, O_RDONLY | O_DIRECTORY, &none);
    job_queue_add(&resting->session->tenant->share.short_jobs, measure_image, on_measured, resting);
}

/* After "ok" it goes on listening, for the link's end. */
static bool hear(void *argument, struct message *reply)
{
    struct resting *resting = argument;
    struct gateway_session *session = resting->session;
    AUTO_FREE char *refusal = reply ? scan_dup(message_field(reply, "evalue")) : NULL;
    if (refusal && resting->terms == REST_ANYWAY)
        session_stop(session); /* it may be a supervisor that knows no better way */
    if (reply && (!refusal || resting->terms == REST_ANYWAY)) {
        resting->accepted = true;
        return false;
    }
    session->rest.going = false;
    if (resting->accepted) {
        on_ended(resting);
        return true;
    }
    struct error err;
    error_because(&err, EEXIST, "the session was not put to rest: %s",
                  refusal ? refusal : "it ended first");
    session->rest.refused_at = session->last_activity;
    if (reply)
        calls_release(session);
    finish(resting, &err);
    return true;
}

int session_rest(struct gateway_session *session, enum rest_terms terms, snapshot_answer *answer,
                 void *context, struct error *err)
{
    static const char *const CONTENT[] = {"{}", "{\"whole\":true}", "{\"always\":true}"};
    if (session_check(session, err) < 0)
        return -1;
    if (terms != REST_ANYWAY && (session->rest.going || session->rest.waiting))
        return error_because(err, EEXIST, "the session is just %s; try again",
                             session->rest.going ? "going to rest" : "waking");
    struct resting *resting = xmalloc(sizeof *resting);
    *resting = (struct resting){session_retain(session), terms, false, answer, context, -1};
    if (!session_is_running(session)) {
        on_ended(resting);
        return 0;
    }
    calls_send_once(session, "hibernate", bytes_of(CONTENT[terms]), hear, resting);
    session->rest.going = true;
    return 0;
}

/* Making room */

struct waiter {
    struct gateway_session *session;
    struct request *held; /* whose reply says 429 if no room is found */
    bool is_new;
    TAILQ_ENTRY(waiter) next;
};

static bool is_idle(const struct gateway_session *session)
{
    return session->charged && session->state == SESSION_IDLE && !session->deleted &&
           !session->connections && !session->rest.going && !session->awaits_prepared &&
           !calls_in_hand(session) && session->rest.refused_at != session->last_activity;
}

/* One of the tenant's own, if it is the tenant that is full. */
static struct gateway_session *idle_longest(struct gateway *gateway, const struct tenant *tenant,
                                            uint64_t memory)
{
    bool only_own = tenant_is_full(tenant, memory);
    struct gateway_session *session, *found = NULL;
    LIST_FOREACH (session, &gateway->linked, linked)
        if (is_idle(session) && (!only_own || session->tenant == tenant) &&
            (!found || session->last_activity < found->last_activity))
            found = session;
    return found;
}

int room_check(struct gateway *gateway, const struct tenant *tenant, uint64_t memory,
               struct error *err)
{
    if (tenant_has_room(tenant, memory, err) == 0)
        return 0;
    return err->number == EAGAIN && gateway->settings->rests_when_full &&
                   idle_longest(gateway, tenant, memory)
               ? 0
               : -1;
}

static void charge(struct gateway_session *session)
{
    tenant_charge(session->tenant, session->record.limits.quota.memory);
    session->charged = true;
}

/* `err` is NULL if it has its place. */
static void end_wait(struct waiter *waiter, const struct error *err)
{
    struct gateway_session *session = waiter->session;
    TAILQ_REMOVE(&session->gateway->waiters, waiter, next);
    session->rest.waiting = false;
    share_release_reply(waiter->held, err);
    struct error ignored;
    if (!err && session_is_running(session)) {
        charge(session);
        calls_release(session);
    } else if (err && session_is_running(session) && !session->deleted) {
        calls_settle(session, false);
        if (waiter->is_new)
            registry_delete(session, NULL, NULL, NULL);
        else
            session_rest(session, REST_ANYWAY, NULL, NULL, &ignored);
    }
    session_release(&waiter->session);
    free(waiter);
}

static void on_room_made(void *argument, UNUSED json_t *result, UNUSED const struct error *err)
{
    struct gateway *gateway = argument;
    gateway->making_room--;
    room_review(gateway);
}

/* As many sessions are sent to rest as there are waiters, so that they are saved side by side. */
void room_review(struct gateway *gateway)
{
    size_t unplaced = 0;
    for (struct waiter *next = TAILQ_FIRST(&gateway->waiters), *waiter; (waiter = next);) {
        next = TAILQ_NEXT(waiter, next);
        const struct gateway_session *session = waiter->session;
        uint64_t memory = session->record.limits.quota.memory;
        struct error full, ignored;
        if (!session_is_running(session) || tenant_has_room(session->tenant, memory, &full) == 0) {
            end_wait(waiter, NULL);
            continue;
        }
        if (++unplaced <= gateway->making_room)
            continue;
        struct gateway_session *idle = idle_longest(gateway, session->tenant, memory);
        if (idle && session_rest(idle, REST_IF_WHOLE, on_room_made, gateway, &ignored) == 0) {
            gateway->making_room++;
        } else if (!gateway->making_room) {
            end_wait(waiter, &full);
            unplaced--;
        }
    }
}

void room_take(struct gateway_session *session, bool is_new)
{
    struct gateway *gateway = session->gateway;
    struct error full;
    if (!gateway->settings->rests_when_full || !gateway->registry ||
        tenant_has_room(session->tenant, session->record.limits.quota.memory, &full) == 0) {
        charge(session);
        return;
    }
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter =
        (struct waiter){session_retain(session), share_hold_reply(&session->tenant->share), is_new};
    TAILQ_INSERT_TAIL(&gateway->waiters, waiter, next);
    session->rest.waiting = true;
    room_review(gateway);
}
