#include "kernelhost/gateway/sessions/warm_pool.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/timer.h"

/* Whoever took a session is about to run a cell, and should not share the CPU with its successor.
 */
#define REFILL_DELAY 0.05

struct profile_pool {
    const struct resolved_profile *resolved;
    size_t target;
    TAILQ_HEAD(, gateway_session) sessions; /* oldest first */
    size_t count;
    char *stamp; /* of what they were started with */
    struct event *refill;
    struct gateway *gateway;
};

struct warm_pool {
    size_t count;
    struct profile_pool entries[];
};

static struct gateway_session *unshelve(struct profile_pool *entry, struct gateway_session *session)
{
    TAILQ_REMOVE(&entry->sessions, session, peers);
    entry->count--;
    session->changed = NULL;
    return session;
}

static void empty(struct profile_pool *entry)
{
    while (entry->count)
        session_erase(unshelve(entry, TAILQ_FIRST(&entry->sessions)), NULL, NULL);
}

/* A jail keeps the dataset that it mounted, and an engine the packages that it imported. */
static void drop_if_stale(struct profile_pool *entry)
{
    const struct profile *profile = entry->resolved->profile;
    const struct strings *libraries = &entry->resolved->installation.libraries;
    AUTO_BUFFER struct buffer stamp = {0};
    struct stat status;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (stat(profile->datasets[i].path, &status) == 0)
            buffer_printf(&stamp, "%ju:%ju ", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    for (size_t i = 0; i < libraries->count; i++)
        if (stat(libraries->items[i], &status) == 0)
            buffer_printf(&stamp, "%jd.%ld ", (intmax_t)status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec);
    if (entry->stamp && !bytes_is(buffer_view(&stamp), entry->stamp))
        empty(entry);
    free(entry->stamp);
    entry->stamp = buffer_take(&stamp);
}

static void refill_in(struct profile_pool *entry, double seconds)
{
    if (entry->count < entry->target && !evtimer_pending(entry->refill, NULL))
        timer_start(entry->refill, seconds);
}

/* One is ordered when the last is ready, so a profile that cannot start is not tried in a loop. */
static void on_changed(struct gateway_session *session, void *entry)
{
    if (session->state == SESSION_IDLE)
        refill_in(entry, 0);
    else
        session_erase(unshelve(entry, session), NULL, NULL);
}

static void on_refill(UNUSED int fd, UNUSED short what, void *argument)
{
    struct profile_pool *entry = argument;
    drop_if_stale(entry);
    struct record record = record_for(entry->resolved->profile, gateway_new_id(entry->gateway));
    struct gateway_session *session = session_new(entry->gateway, &record);
    struct error err;
    if (session_launch(session, &err) < 0) {
        log_warning(entry->resolved->profile->name, "%s", err.text);
        session_erase(session, NULL, NULL);
        return;
    }
    session->changed = on_changed;
    session->changed_context = entry;
    TAILQ_INSERT_TAIL(&entry->sessions, session, peers);
    entry->count++;
}

struct warm_pool *warm_pool_new(struct gateway *gateway)
{
    struct warm_pool *stock =
        xcalloc(1, sizeof *stock + gateway->profile_count * sizeof(struct profile_pool));
    stock->count = gateway->profile_count;
    for (size_t i = 0; i < stock->count; i++) {
        struct profile_pool *entry = &stock->entries[i];
        *entry = (struct profile_pool){
            .resolved = gateway->profiles[i],
            .target = gateway->settings->stock,
            .sessions = TAILQ_HEAD_INITIALIZER(entry->sessions),
            .refill = evtimer_new(gateway->loop, on_refill, entry),
            .gateway = gateway,
        };
    }
    refill_in(&stock->entries[0], 0);
    return stock;
}

void warm_pool_close(struct warm_pool *stock)
{
    for (size_t i = 0; stock && i < stock->count; i++) {
        struct profile_pool *entry = &stock->entries[i];
        entry->target = 0;
        event_del(entry->refill);
        free_pointer(&entry->stamp);
        empty(entry);
    }
}

void warm_pool_free(struct warm_pool **variable)
{
    AUTO_FREE struct warm_pool *stock = TAKE(*variable);
    for (size_t i = 0; stock && i < stock->count; i++)
        event_free(stock->entries[i].refill);
}

struct gateway_session *warm_pool_take(struct warm_pool *stock,
                                       const struct resolved_profile *resolved)
{
    struct profile_pool *entry = stock->entries;
    while (entry->resolved != resolved)
        entry++;
    if (entry->count)
        drop_if_stale(entry);
    struct gateway_session *session =
        entry->count ? unshelve(entry, TAILQ_FIRST(&entry->sessions)) : NULL;
    refill_in(entry, REFILL_DELAY);
    return session;
}

size_t warm_pool_ready(const struct warm_pool *stock)
{
    size_t ready = 0;
    const struct gateway_session *session;
    for (size_t i = 0; i < stock->count; i++)
        TAILQ_FOREACH (session, &stock->entries[i].sessions, peers)
            ready += session->state == SESSION_IDLE;
    return ready;
}
