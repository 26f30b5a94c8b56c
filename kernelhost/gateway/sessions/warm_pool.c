#include "kernelhost/gateway/sessions/warm_pool.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/gateway/sessions/internal.h"

/* Whoever took a session is about to run a cell, and should not share the CPU with the next. */
#define REFILL_DELAY 0.05
#define RETRY_DELAY 1.0

/* A lookup in the cache is given up whenever anything at all is mounted meanwhile. */
#define CACHED_ATTEMPTS 4

struct profile_pool {
    const struct resolved_profile *resolved;
    size_t target;
    TAILQ_HEAD(, gateway_session) sessions; /* oldest first */
    size_t count;
    char *stamp; /* of what they were started with */
    char *failure;
    struct event *refill;
    struct job_queue checks; /* its own, so that a dataset that hangs holds up no other profile */
    bool checking;
    char *fresh_stamp; /* the thread's while `checking` */
    struct gateway *gateway;
};

struct warm_pool {
    size_t count;
    struct profile_pool entries[];
};

static struct gateway_session *take_out(struct profile_pool *entry, struct gateway_session *session)
{
    TAILQ_REMOVE(&entry->sessions, session, stocked);
    entry->count--;
    session_watch(session, NULL, NULL);
    return session;
}

static void empty(struct profile_pool *entry)
{
    while (entry->count)
        session_erase(take_out(entry, TAILQ_FIRST(&entry->sessions)), NULL, NULL);
}

/* False if it cannot be told from what Linux has cached, unless it `may_wait`. */
static bool add_to_stamp(struct buffer *stamp, const char *path, bool with_time, bool may_wait)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = may_wait ? 0 : RESOLVE_CACHED};
    AUTO_CLOSE int fd = -1;
    for (int attempt = 0; (fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how)) < 0;)
        if (errno != EAGAIN || ++attempt == CACHED_ATTEMPTS)
            return errno != EAGAIN;
    struct statx status = {0};
    statx(fd, "", AT_EMPTY_PATH | (may_wait ? 0 : AT_STATX_DONT_SYNC), STATX_INO | STATX_MTIME,
          &status);
    buffer_printf(stamp, "%u:%u:%ju ", status.stx_dev_major, status.stx_dev_minor,
                  (uintmax_t)status.stx_ino);
    if (with_time)
        buffer_printf(stamp, "%jd.%u ", (intmax_t)status.stx_mtime.tv_sec,
                      status.stx_mtime.tv_nsec);
    return true;
}

/* A jail keeps the dataset that it mounted, and an engine the packages that it imported. */
static char *stamp_of(const struct resolved_profile *resolved, bool may_wait)
{
    const struct strings *libraries = &resolved->installation.libraries;
    AUTO_BUFFER struct buffer stamp = {0};
    for (size_t i = 0; i < resolved->profile->dataset_count; i++)
        if (!add_to_stamp(&stamp, resolved->profile->datasets[i].path, false, may_wait))
            return NULL;
    for (size_t i = 0; i < libraries->count; i++)
        if (!add_to_stamp(&stamp, libraries->items[i], true, may_wait))
            return NULL;
    return buffer_take(&stamp);
}

static bool is_current(const struct profile_pool *entry, const char *stamp)
{
    return stamp && entry->stamp && same(stamp, entry->stamp);
}

static void refill_in(struct profile_pool *entry, double seconds)
{
    if (entry->target && !entry->checking && !evtimer_pending(entry->refill, NULL))
        timer_start(entry->refill, seconds);
}

/* One is ordered when the last is ready, so a profile that cannot start is not tried in a loop. */
static void on_changed(struct gateway_session *session, void *argument)
{
    struct profile_pool *entry = argument;
    replace_text(&entry->failure, session->failed ? "the log has the reason" : NULL);
    if (session->state != SESSION_IDLE)
        session_erase(take_out(entry, session), NULL, NULL);
    else if (entry->count < entry->target)
        refill_in(entry, 0);
}

static void order_one(struct profile_pool *entry)
{
    struct record record = record_for(entry->resolved->profile, gateway_new_id(entry->gateway));
    struct gateway_session *session = session_new(entry->gateway, &record);
    struct error err;
    if (session_launch(session, &err) < 0) {
        log_warning(entry->resolved->profile->name, "%s", err.text);
        replace_text(&entry->failure, err.text);
        session_erase(session, NULL, NULL);
        return;
    }
    session_watch(session, on_changed, entry);
    TAILQ_INSERT_TAIL(&entry->sessions, session, stocked);
    entry->count++;
}

static void check(void *job)
{
    struct profile_pool *entry = job;
    entry->fresh_stamp = stamp_of(entry->resolved, true);
}

static void on_checked(void *job)
{
    struct profile_pool *entry = job;
    entry->checking = false;
    if (!is_current(entry, entry->fresh_stamp))
        empty(entry);
    free(entry->stamp);
    entry->stamp = TAKE(entry->fresh_stamp);
    if (entry->count < entry->target)
        order_one(entry);
}

static void on_refill(UNUSED int fd, UNUSED short what, void *argument)
{
    struct profile_pool *entry = argument;
    entry->checking = true;
    job_queue_add(&entry->checks, check, on_checked, entry);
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
            .target = gateway->profiles[i]->profile->tenant_folder ? 0 : gateway->settings->stock,
            .sessions = TAILQ_HEAD_INITIALIZER(entry->sessions),
            .refill = evtimer_new(gateway->loop, on_refill, entry),
            .gateway = gateway,
        };
        job_queue_init(&entry->checks, gateway->workers, JOB_SHORT, 1);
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
        empty(entry);
    }
}

void warm_pool_free(struct warm_pool **variable)
{
    AUTO_FREE struct warm_pool *stock = TAKE(*variable);
    for (size_t i = 0; stock && i < stock->count; i++) {
        event_free(stock->entries[i].refill);
        free(stock->entries[i].stamp);
        free(stock->entries[i].failure);
    }
}

struct gateway_session *warm_pool_take(struct warm_pool *stock,
                                       const struct resolved_profile *resolved)
{
    struct profile_pool *entry = stock->entries;
    while (entry->resolved != resolved)
        entry++;
    AUTO_FREE char *stamp = entry->count ? stamp_of(resolved, false) : NULL;
    struct gateway_session *session =
        is_current(entry, stamp) ? take_out(entry, TAILQ_FIRST(&entry->sessions)) : NULL;
    refill_in(entry, REFILL_DELAY);
    return session;
}

size_t warm_pool_ready(const struct warm_pool *stock)
{
    size_t ready = 0;
    const struct gateway_session *session;
    for (size_t i = 0; i < stock->count; i++)
        TAILQ_FOREACH (session, &stock->entries[i].sessions, stocked)
            ready += session->state == SESSION_IDLE;
    return ready;
}

const char *warm_pool_failure(struct warm_pool *stock)
{
    struct profile_pool *entry = &stock->entries[0];
    struct gateway_session *session;
    TAILQ_FOREACH (session, &entry->sessions, stocked)
        if (session->state == SESSION_STARTING && !session->calls.count)
            session_describe(session, NULL, NULL); /* one that fails says so only when asked */
    if (entry->failure)
        refill_in(entry, RETRY_DELAY);
    return entry->failure;
}
