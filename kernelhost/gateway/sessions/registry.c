#include "kernelhost/gateway/sessions/registry.h"

#include <search.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/privileged/launcher.h"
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
    return strcmp(((const struct hosted *)a)->record.id.text,
                  ((const struct hosted *)b)->record.id.text);
}

static int compare_names(const void *a, const void *b)
{
    const struct record *first = &((const struct hosted *)a)->record;
    const struct record *second = &((const struct hosted *)b)->record;
    int order = strcmp(first->tenant, second->tenant);
    return order ? order : strcmp(first->name, second->name);
}

static int compare_ages(const void *a, const void *b)
{
    double first = (*(struct hosted *const *)a)->record.created;
    double second = (*(struct hosted *const *)b)->record.created;
    return (first > second) - (first < second);
}

/* Takes the reference. */
static void enter(struct registry *registry, struct hosted *session)
{
    struct tenant *tenant = tenants_get(registry->gateway->tenants, session->record.tenant);
    if (!tsearch(session, &registry->by_id, compare_ids) ||
        !tsearch(session, &registry->by_name, compare_names))
        abort();
    session->tenant = tenant;
    TAILQ_INSERT_TAIL(&tenant->sessions, session, peers);
    tenant->session_count++;
}

static struct hosted *leave(struct hosted *session)
{
    struct registry *registry = session->gateway->registry;
    tdelete(session, &registry->by_id, compare_ids);
    tdelete(session, &registry->by_name, compare_names);
    TAILQ_REMOVE(&session->tenant->sessions, session, peers);
    session->tenant->session_count--;
    return session;
}

static struct hosted *by_name(struct registry *registry, const char *tenant, const char *name)
{
    struct hosted key = {.record = {.tenant = (char *)tenant, .name = (char *)name}};
    struct hosted **found = tfind(&key, &registry->by_name, compare_names);
    return found ? *found : NULL;
}

static struct hosted *registry_find_id(struct gateway *gateway, const char *id)
{
    if (!uuid_valid(id))
        return NULL;
    struct hosted key = {0};
    memcpy(key.record.id.text, id, sizeof key.record.id.text);
    struct hosted **found = tfind(&key, &gateway->registry->by_id, compare_ids);
    return found ? *found : NULL;
}

static bool may_use(const struct token *token, const struct hosted *session)
{
    return session && same(session->record.tenant, token->tenant) &&
           token_allows(token, session->record.profile);
}

struct hosted *registry_find(struct gateway *gateway, const struct token *token, const char *name)
{
    struct hosted *session = registry_find_id(gateway, name);
    if (!may_use(token, session))
        session = by_name(gateway->registry, token->tenant, name);
    return may_use(token, session) ? session : NULL;
}

struct hosted *registry_next(struct gateway *gateway, const struct token *token,
                             struct hosted *previous)
{
    struct hosted *session =
        previous ? TAILQ_NEXT(previous, peers)
                 : TAILQ_FIRST(&tenants_get(gateway->tenants, token->tenant)->sessions);
    while (session && !may_use(token, session))
        session = TAILQ_NEXT(session, peers);
    return session;
}

void registry_each(struct gateway *gateway, void (*visit)(struct hosted *session))
{
    for (struct tenant *tenant = STAILQ_FIRST(&gateway->tenants->all); tenant;
         tenant = STAILQ_NEXT(tenant, next))
        for (struct hosted *session = TAILQ_FIRST(&tenant->sessions), *following; session;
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
static struct hosted *start(struct gateway *gateway, const struct recipe *recipe,
                            struct record *record, struct error *err)
{
    struct limits whole = limits_of(recipe->profile);
    bool usual = limits_equal(&record->limits, &whole) &&
                 record->datasets.count == recipe->profile->dataset_count;
    struct hosted *session = usual ? stock_take(gateway->stock, recipe) : NULL;
    if (session)
        return session;
    session = hosted_new(gateway, record);
    if (hosted_launch(session, err) < 0)
        hosted_erase(TAKE(session), NULL, NULL);
    return session;
}

struct hosted *registry_create(struct gateway *gateway, const struct token *token,
                               const struct session_wish *wish, struct error *err)
{
    AUTO(record_free) struct record wanted = {0};
    const struct recipe *recipe = wish_grant(gateway, token, wish, &wanted, err);
    if (!recipe || admit(gateway, token, wish->name, &wanted, err) < 0)
        return NULL;
    struct hosted *session = start(gateway, recipe, &wanted, err);
    if (!session)
        return NULL;
    struct record *record = &session->record;
    record->name = xstrdup(wish->name ? wish->name : record->id.text);
    record->tenant = xstrdup(token->tenant);
    record->created = session->last_activity = clock_wall();
    if (record_write(gateway->state->sessions, record, err) < 0) {
        hosted_erase(session, NULL, NULL);
        return NULL;
    }
    enter(gateway->registry, session);
    hosted_claim(session, json_object_size(wish->env) ? wish->env : NULL);
    session->tenant->tally.sessions_created++;
    audit_write(gateway->audit, "session_created", token, record,
                json_pack("{ss so}", "profile", record->profile, "datasets",
                          names_describe(&record->datasets)));
    return session;
}

struct hosted *registry_obtain(struct gateway *gateway, const struct token *token, const char *name,
                               struct error *err)
{
    struct hosted *session = registry_find(gateway, token, name);
    return session ? session
                   : registry_create(gateway, token, &(struct session_wish){.name = name}, err);
}

void registry_delete(struct hosted *session, const struct token *token, registry_done *done,
                     void *context)
{
    audit_write(session->gateway->audit, "session_deleted", token, &session->record, NULL);
    hosted_erase(leave(session), done, context);
}

static void expire(struct hosted *session)
{
    double retain = session->gateway->settings->retain;
    if (session->link || session->arriving || clock_wall() - session->last_activity < retain)
        return;
    audit_write(session->gateway->audit, "session_expired", NULL, &session->record, NULL);
    hosted_erase(leave(session), NULL, NULL);
}

static void on_sweep(UNUSED int fd, UNUSED short what, void *gateway)
{
    registry_each(gateway, expire);
}

/* NULL for a folder that is not, or is no longer, somebody's session. */
static struct hosted *recover(struct gateway *gateway, const char *id)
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
    struct hosted *session = hosted_new(gateway, &record);
    int socket = session_connect(sessions, id, &err);
    if (socket >= 0)
        hosted_adopt(session, socket);
    if (session->record.name)
        session->last_activity = record_last_used(sessions, &session->record);
    else
        hosted_erase(TAKE(session), NULL, NULL);
    return session;
}

static int recover_all(struct registry *registry, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (file_list(registry->gateway->state->sessions, ".", &ids, err) < 0)
        return -1;
    AUTO_FREE struct hosted **found = xcalloc(ids.count + 1, sizeof(struct hosted *));
    size_t count = 0, running = 0;
    for (size_t i = 0; i < ids.count; i++)
        if (uuid_valid(ids.items[i]) && (found[count] = recover(registry->gateway, ids.items[i])))
            count++;
    qsort(found, count, sizeof(struct hosted *), compare_ages);
    for (size_t i = 0; i < count; i++) {
        enter(registry, found[i]);
        if (found[i]->link) {
            hosted_claim(found[i], NULL);
            running++;
        }
        hosted_review_connections(found[i]);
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

static void forget(struct hosted *session)
{
    leave(session);
    hosted_release(&session);
}

void registry_close(struct registry **registry)
{
    if (!*registry)
        return;
    registry_each((*registry)->gateway, forget);
    event_free((*registry)->sweep);
    free_pointer(registry);
}
