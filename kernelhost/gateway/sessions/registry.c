#include "kernelhost/gateway/sessions/registry.h"

#include <math.h>
#include <search.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/prepared.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/state/audit.h"

#define MAX_KEPT 100000 /* of one tenant's sessions, running or ended */
#define MAX_SWEEP_INTERVAL 3600.0
#define SWEEP_STEP 512   /* sessions looked at on one turn of the loop */
#define ERASURE_COST 32  /* of those */
#define STORED_TICKS 1e5 /* a second; a record keeps its time no more finely */

struct registry {
    struct gateway *gateway;
    void *by_id, *by_name; /* search trees */
    struct event *sweep;
    struct tenant *sweeping; /* NULL between sweeps */
    struct registry_cursor swept;
};

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct gateway_session *)a)->record.id.text,
                  ((const struct gateway_session *)b)->record.id.text);
}

static int compare_names(const void *a, const void *b)
{
    const struct record *first = &((const struct gateway_session *)a)->record;
    const struct record *second = &((const struct gateway_session *)b)->record;
    int order = strcmp(first->tenant, second->tenant);
    return order ? order : strcmp(first->name, second->name);
}

static struct registry_cursor cursor_of(const struct gateway_session *session)
{
    return (struct registry_cursor){session->record.created, session->record.id};
}

/* How many of the tenant's sessions are at the cursor or before it. */
static size_t count_up_to(const struct tenant *tenant, struct registry_cursor cursor)
{
    size_t low = 0, high = tenant->session_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct record *record = &tenant->sessions[middle]->record;
        if (record->created == cursor.created ? strcmp(record->id.text, cursor.id.text) <= 0
                                              : record->created < cursor.created)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Takes the reference. */
static void enter(struct registry *registry, struct gateway_session *session)
{
    struct tenant *tenant = tenants_get(registry->gateway->tenants, session->record.tenant);
    if (!tsearch(session, &registry->by_id, compare_ids) ||
        !tsearch(session, &registry->by_name, compare_names))
        abort();
    session->tenant = tenant;
    size_t place = count_up_to(tenant, cursor_of(session));
    *APPEND(tenant->sessions, tenant->session_count) = NULL;
    memmove(&tenant->sessions[place + 1], &tenant->sessions[place],
            (tenant->session_count - 1 - place) * sizeof(struct gateway_session *));
    tenant->sessions[place] = session;
    session_weigh(session);
    usage_charge_disk(session);
}

static struct gateway_session *leave(struct gateway_session *session)
{
    struct registry *registry = session->gateway->registry;
    tdelete(session, &registry->by_id, compare_ids);
    tdelete(session, &registry->by_name, compare_names);
    struct tenant *tenant = session->tenant;
    size_t next = count_up_to(tenant, cursor_of(session));
    memmove(&tenant->sessions[next - 1], &tenant->sessions[next],
            (tenant->session_count-- - next) * sizeof(struct gateway_session *));
    executions_forget(session);
    return session;
}

static struct gateway_session *by_name(struct registry *registry, const char *tenant,
                                       const char *name)
{
    struct gateway_session key = {.record = {.tenant = (char *)tenant, .name = (char *)name}};
    struct gateway_session **found = tfind(&key, &registry->by_name, compare_names);
    return found ? *found : NULL;
}

struct gateway_session *registry_find_id(struct gateway *gateway, const char *id)
{
    if (!uuid_valid(id))
        return NULL;
    struct gateway_session key = {0};
    memcpy(key.record.id.text, id, sizeof key.record.id.text);
    struct gateway_session **found = tfind(&key, &gateway->registry->by_id, compare_ids);
    return found ? *found : NULL;
}

bool registry_may_use(const struct token *token, const struct gateway_session *session)
{
    return session && same(session->record.tenant, token->tenant) &&
           token_allows(token, session->record.profile) &&
           (!token->parent || same(token->session.text, session->record.id.text));
}

struct gateway_session *registry_find(struct gateway *gateway, const struct token *token,
                                      const char *name)
{
    struct gateway_session *session = registry_find_id(gateway, name);
    if (!registry_may_use(token, session))
        session = by_name(gateway->registry, token->tenant, name);
    return registry_may_use(token, session) ? session : NULL;
}

struct gateway_session *registry_after(const struct tenant *tenant, struct registry_cursor cursor)
{
    size_t place = count_up_to(tenant, cursor);
    return place < tenant->session_count ? tenant->sessions[place] : NULL;
}

struct gateway_session *registry_next(struct gateway *gateway, const struct token *token,
                                      struct gateway_session *previous)
{
    const struct tenant *tenant = tenants_get(gateway->tenants, token->tenant);
    for (size_t i = previous ? count_up_to(tenant, cursor_of(previous)) : 0;
         i < tenant->session_count; i++)
        if (registry_may_use(token, tenant->sessions[i]))
            return tenant->sessions[i];
    return NULL;
}

void registry_each(struct gateway *gateway, void (*visit)(struct gateway_session *session))
{
    for (struct tenant *tenant = STAILQ_FIRST(&gateway->tenants->all); tenant;
         tenant = STAILQ_NEXT(tenant, next))
        for (size_t i = tenant->session_count; i > 0; i--)
            visit(tenant->sessions[i - 1]);
}

static int admit(struct gateway *gateway, const struct token *token, const char *name,
                 const struct record *record, bool running, struct error *err)
{
    const struct tenant *tenant = tenants_get(gateway->tenants, token->tenant);
    if (token->parent)
        return error_because(err, ENOENT, "this token is for another session, or one that is gone");
    if (name && !name_allowed(name))
        return error_usage(err, "a session's name is " NAME_RULE);
    if (name &&
        (by_name(gateway->registry, token->tenant, name) || registry_find(gateway, token, name)))
        return error_because(err, EEXIST, "the name \"%s\" is taken; choose another", name);
    if (gateway->stopping)
        return error_because(err, ESHUTDOWN, "the server is stopping; try again shortly");
    if (tenant->session_count >= MAX_KEPT)
        return error_because(err, EAGAIN, "this tenant keeps %d sessions; delete some", MAX_KEPT);
    if (records_have_room(tenant, err) < 0)
        return -1;
    return running ? room_check(gateway, tenant, record->limits.quota.memory, err) : 0;
}

/* From the stock if the record asks for no less than its profile gives. */
static struct gateway_session *start(struct gateway *gateway,
                                     const struct resolved_profile *resolved, struct record *record,
                                     struct error *err)
{
    struct limits whole = limits_of(resolved->profile);
    bool usual = limits_equal(&record->limits, &whole) &&
                 record->datasets.count == resolved->profile->dataset_count;
    struct gateway_session *session = usual ? warm_pool_take(gateway->stock, resolved) : NULL;
    if (session) {
        record->id = session->record.id;
        record_free(&session->record);
        session->record = *record;
        *record = (struct record){0};
        return session;
    }
    session = session_new(gateway, record);
    if (session_launch(session, err) < 0)
        session_erase(TAKE(session), NULL, NULL);
    return session;
}

static void on_never_saved(struct gateway_session *session)
{
    registry_delete(session, NULL, NULL, NULL);
}

struct gateway_session *registry_reserve(struct gateway *gateway, const struct token *token,
                                         const struct create_options *options, bool running,
                                         struct error *err)
{
    AUTO(record_free) struct record wanted = {0};
    const struct resolved_profile *resolved =
        create_options_resolve(gateway, token, options, &wanted, err);
    if (!resolved || admit(gateway, token, options->name, &wanted, running, err) < 0)
        return NULL;
    wanted.tenant = xstrdup(token->tenant);
    return running ? start(gateway, resolved, &wanted, err) : session_new(gateway, &wanted);
}

int registry_enter(struct gateway_session *session, const struct token *token,
                   const struct create_options *options, struct error *err)
{
    struct gateway *gateway = session->gateway;
    bool running = session_is_running(session);
    if (admit(gateway, token, options->name, &session->record, running, err) < 0) {
        session_erase(session, NULL, NULL);
        return -1;
    }
    struct record *record = &session->record;
    record->name = xstrdup(options->name ? options->name : record->id.text);
    session->last_activity = clock_wall();
    record->created = round(session->last_activity * STORED_TICKS) / STORED_TICKS;
    enter(gateway->registry, session);
    session_save(session, on_never_saved);
    if (running)
        session_claim(session, json_object_size(options->env) ? options->env : NULL, true);
    session->tenant->counters.sessions_created++;
    audit_write(gateway->audit, "session_created", token, record,
                json_pack("{ss so}", "profile", record->profile, "datasets",
                          names_describe(&record->datasets)));
    return 0;
}

struct gateway_session *registry_create(struct gateway *gateway, const struct token *token,
                                        const struct create_options *options, struct error *err)
{
    struct gateway_session *session = registry_reserve(gateway, token, options, true, err);
    if (!session || registry_enter(session, token, options, err) < 0)
        return NULL;
    prepared_give(session);
    return session;
}

struct gateway_session *registry_obtain(struct gateway *gateway, const struct token *token,
                                        const char *name, struct error *err)
{
    struct gateway_session *session = registry_find(gateway, token, name);
    return session ? session
                   : registry_create(gateway, token, &(struct create_options){.name = name}, err);
}

void registry_delete(struct gateway_session *session, const struct token *token,
                     registry_done *done, void *context)
{
    audit_write(session->gateway->audit, "session_deleted", token, &session->record, NULL);
    session_erase(leave(session), done, context);
}

static bool has_expired(const struct gateway_session *session, double now)
{
    return now - session->last_activity >= session->gateway->settings->retain && !session->link &&
           !session->arrivals.arriving && !session->record.damage;
}

static void on_sweep(UNUSED int fd, UNUSED short what, void *argument)
{
    struct gateway *gateway = argument;
    struct registry *registry = gateway->registry;
    double now = clock_wall();
    if (!registry->sweeping)
        registry->sweeping = STAILQ_FIRST(&gateway->tenants->all);
    for (int cost = 0; registry->sweeping && cost < SWEEP_STEP; cost++) {
        struct gateway_session *session = registry_after(registry->sweeping, registry->swept);
        registry->swept = session ? cursor_of(session) : (struct registry_cursor){0};
        if (!session) {
            registry->sweeping = STAILQ_NEXT(registry->sweeping, next);
        } else if (has_expired(session, now)) {
            audit_write(gateway->audit, "session_expired", NULL, &session->record, NULL);
            session_erase(leave(session), NULL, NULL);
            cost += ERASURE_COST;
        }
    }
    timer_start(registry->sweep,
                registry->sweeping ? 0 : MIN(gateway->settings->retain / 4, MAX_SWEEP_INTERVAL));
}

/* As when a folder was put back from a backup. The older of the two is still reached by its id. */
static void yield_name(struct registry *registry, struct gateway_session *session)
{
    log_warning(session->record.id.text,
                "a newer session is also called \"%s\"; this one goes by its id",
                session->record.name);
    tdelete(session, &registry->by_name, compare_names);
    replace_text(&session->record.name, session->record.id.text);
    if (!tsearch(session, &registry->by_name, compare_names))
        abort();
}

static int recover_all(struct registry *registry, struct error *err)
{
    AUTO_FREE struct gateway_session **found = NULL;
    size_t count, running = 0;
    if (sessions_recover(registry->gateway, &found, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct record *record = &found[i]->record;
        struct gateway_session *namesake = by_name(registry, record->tenant, record->name);
        if (namesake)
            yield_name(registry, namesake);
        enter(registry, found[i]);
        if (found[i]->link) {
            session_claim(found[i], NULL, false);
            running++;
        }
        session_review_grants(found[i]);
    }
    if (count)
        log_info(NULL, "sessions found: %zu, of which running: %zu", count, running);
    return 0;
}

struct registry *registry_open(struct gateway *gateway, struct error *err)
{
    struct registry *registry = xmalloc(sizeof *registry);
    *registry = (struct registry){
        .gateway = gateway,
        .sweep = evtimer_new(gateway->loop, on_sweep, gateway),
    };
    if (recover_all(registry, err) < 0) {
        registry_close(&registry);
        return NULL;
    }
    if (gateway->settings->retain > 0)
        event_active(registry->sweep, EV_TIMEOUT, 0);
    return registry;
}

static void forget(struct gateway_session *session)
{
    leave(session);
    session_release(&session);
}

void registry_close(struct registry **registry)
{
    if (!*registry)
        return;
    registry_each((*registry)->gateway, forget);
    event_free((*registry)->sweep);
    free_pointer(registry);
}
