#include "kernelhost/gateway/sessions/registry.h"

#include <search.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"

#define MAX_KEPT 100000 /* of one tenant's sessions, running or ended */
#define MAX_SWEEP_INTERVAL 3600.0

struct registry {
    struct gateway *gateway;
    void *by_id, *by_name; /* search trees */
    struct event *sweep;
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

static int compare_ages(const void *a, const void *b)
{
    double first = (*(struct gateway_session *const *)a)->record.created;
    double second = (*(struct gateway_session *const *)b)->record.created;
    return (first > second) - (first < second);
}

/* Takes the reference. */
static void enter(struct registry *registry, struct gateway_session *session)
{
    struct tenant *tenant = tenants_get(registry->gateway->tenants, session->record.tenant);
    if (!tsearch(session, &registry->by_id, compare_ids) ||
        !tsearch(session, &registry->by_name, compare_names))
        abort();
    session->tenant = tenant;
    TAILQ_INSERT_TAIL(&tenant->sessions, session, peers);
    tenant->session_count++;
}

static struct gateway_session *leave(struct gateway_session *session)
{
    struct registry *registry = session->gateway->registry;
    tdelete(session, &registry->by_id, compare_ids);
    tdelete(session, &registry->by_name, compare_names);
    TAILQ_REMOVE(&session->tenant->sessions, session, peers);
    session->tenant->session_count--;
    return session;
}

static struct gateway_session *by_name(struct registry *registry, const char *tenant,
                                       const char *name)
{
    struct gateway_session key = {.record = {.tenant = (char *)tenant, .name = (char *)name}};
    struct gateway_session **found = tfind(&key, &registry->by_name, compare_names);
    return found ? *found : NULL;
}

static struct gateway_session *registry_find_id(struct gateway *gateway, const char *id)
{
    if (!uuid_valid(id))
        return NULL;
    struct gateway_session key = {0};
    memcpy(key.record.id.text, id, sizeof key.record.id.text);
    struct gateway_session **found = tfind(&key, &gateway->registry->by_id, compare_ids);
    return found ? *found : NULL;
}

static bool may_use(const struct token *token, const struct gateway_session *session)
{
    return session && same(session->record.tenant, token->tenant) &&
           token_allows(token, session->record.profile);
}

struct gateway_session *registry_find(struct gateway *gateway, const struct token *token,
                                      const char *name)
{
    struct gateway_session *session = registry_find_id(gateway, name);
    if (!may_use(token, session))
        session = by_name(gateway->registry, token->tenant, name);
    return may_use(token, session) ? session : NULL;
}

struct gateway_session *registry_next(struct gateway *gateway, const struct token *token,
                                      struct gateway_session *previous)
{
    struct gateway_session *session =
        previous ? TAILQ_NEXT(previous, peers)
                 : TAILQ_FIRST(&tenants_get(gateway->tenants, token->tenant)->sessions);
    while (session && !may_use(token, session))
        session = TAILQ_NEXT(session, peers);
    return session;
}

void registry_each(struct gateway *gateway, void (*visit)(struct gateway_session *session))
{
    for (struct tenant *tenant = STAILQ_FIRST(&gateway->tenants->all); tenant;
         tenant = STAILQ_NEXT(tenant, next))
        for (struct gateway_session *session = TAILQ_FIRST(&tenant->sessions), *following; session;
             session = following) {
            following = TAILQ_NEXT(session, peers);
            visit(session);
        }
}

static int admit(struct gateway *gateway, const struct token *token, const char *name,
                 const struct record *record, struct error *err)
{
    const struct tenant *tenant = tenants_get(gateway->tenants, token->tenant);
    if (name && !name_allowed(name))
        return error_usage(err, "a session's name is " NAME_RULE);
    if (name &&
        (by_name(gateway->registry, token->tenant, name) || registry_find(gateway, token, name)))
        return error_because(err, EEXIST, "the name \"%s\" is taken; choose another", name);
    if (gateway->stopping)
        return error_because(err, ESHUTDOWN, "the server is stopping; try again shortly");
    if (tenant->session_count >= MAX_KEPT)
        return error_because(err, EAGAIN, "this tenant keeps %d sessions; delete some", MAX_KEPT);
    return tenant_has_room(tenant, record->limits.quota.memory, err);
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
    if (session)
        return session;
    session = session_new(gateway, record);
    if (session_launch(session, err) < 0)
        session_erase(TAKE(session), NULL, NULL);
    return session;
}

struct gateway_session *registry_create(struct gateway *gateway, const struct token *token,
                                        const struct create_options *options, struct error *err)
{
    AUTO(record_free) struct record wanted = {0};
    const struct resolved_profile *resolved =
        create_options_resolve(gateway, token, options, &wanted, err);
    if (!resolved || admit(gateway, token, options->name, &wanted, err) < 0)
        return NULL;
    struct gateway_session *session = start(gateway, resolved, &wanted, err);
    if (!session)
        return NULL;
    struct record *record = &session->record;
    record->name = xstrdup(options->name ? options->name : record->id.text);
    record->tenant = xstrdup(token->tenant);
    record->created = session->last_activity = clock_wall();
    if (record_write(gateway->state->sessions, record, err) < 0) {
        session_erase(session, NULL, NULL);
        return NULL;
    }
    enter(gateway->registry, session);
    session_claim(session, json_object_size(options->env) ? options->env : NULL);
    session->tenant->counters.sessions_created++;
    audit_write(gateway->audit, "session_created", token, record,
                json_pack("{ss so}", "profile", record->profile, "datasets",
                          names_describe(&record->datasets)));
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

static void expire(struct gateway_session *session)
{
    double retain = session->gateway->settings->retain;
    if (session->link || session->arriving || clock_wall() - session->last_activity < retain)
        return;
    audit_write(session->gateway->audit, "session_expired", NULL, &session->record, NULL);
    session_erase(leave(session), NULL, NULL);
}

static void on_sweep(UNUSED int fd, UNUSED short what, void *gateway)
{
    registry_each(gateway, expire);
}

/* NULL for a folder that is not, or is no longer, somebody's session. */
static struct gateway_session *recover(struct gateway *gateway, const char *id)
{
    int sessions = gateway->state->sessions;
    struct record record = {0};
    struct error err = {0};
    if (record_read(sessions, id, &record, &err) < 0 && err.number != ENOENT) {
        log_warning(id, "%s; its folder is left as it is", err.text);
        record_free(&record);
        return NULL;
    }
    memcpy(record.id.text, id, sizeof record.id.text);
    struct gateway_session *session = session_new(gateway, &record);
    int socket = session_connect(sessions, id, &err);
    if (socket >= 0)
        session_adopt(session, socket);
    if (session->record.name)
        session->last_activity = record_last_used(sessions, &session->record);
    else
        session_erase(TAKE(session), NULL, NULL);
    return session;
}

static int recover_all(struct registry *registry, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (file_list(registry->gateway->state->sessions, ".", &ids, err) < 0)
        return -1;
    AUTO_FREE struct gateway_session **found =
        xcalloc(ids.count + 1, sizeof(struct gateway_session *));
    size_t count = 0, running = 0;
    for (size_t i = 0; i < ids.count; i++)
        if (uuid_valid(ids.items[i]) && (found[count] = recover(registry->gateway, ids.items[i])))
            count++;
    qsort(found, count, sizeof(struct gateway_session *), compare_ages);
    for (size_t i = 0; i < count; i++) {
        enter(registry, found[i]);
        if (found[i]->link) {
            session_claim(found[i], NULL);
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
        .sweep = event_new(gateway->loop, -1, EV_PERSIST, on_sweep, gateway),
    };
    if (recover_all(registry, err) < 0) {
        registry_close(&registry);
        return NULL;
    }
    if (gateway->settings->retain > 0) {
        timer_start(registry->sweep, MIN(gateway->settings->retain / 4, MAX_SWEEP_INTERVAL));
        event_active(registry->sweep, EV_TIMEOUT, 0);
    }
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
