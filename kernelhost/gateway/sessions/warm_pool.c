#include "kernelhost/gateway/sessions/warm_pool.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/timer.h"

/* Whoever took a session is about to run a cell, and should not share the CPU with its successor.
 */
#define REFILL_DELAY 0.05

struct shelf {
    const struct recipe *recipe;
    size_t target;
    TAILQ_HEAD(, hosted) sessions; /* oldest first */
    size_t count;
    char *stamp; /* of what they were started with */
    struct event *refill;
    struct gateway *gateway;
};

struct stock {
    size_t count;
    struct shelf shelves[];
};

static struct hosted *unshelve(struct shelf *shelf, struct hosted *session)
{
    TAILQ_REMOVE(&shelf->sessions, session, peers);
    shelf->count--;
    session->changed = NULL;
    return session;
}

static void empty(struct shelf *shelf)
{
    while (shelf->count)
        hosted_erase(unshelve(shelf, TAILQ_FIRST(&shelf->sessions)), NULL, NULL);
}

/* A jail keeps the dataset that it mounted, and an engine the packages that it imported. */
static void drop_if_stale(struct shelf *shelf)
{
    const struct profile *profile = shelf->recipe->profile;
    const struct strings *libraries = &shelf->recipe->installation.libraries;
    AUTO_BUFFER struct buffer stamp = {0};
    struct stat status;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (stat(profile->datasets[i].path, &status) == 0)
            buffer_printf(&stamp, "%ju:%ju ", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    for (size_t i = 0; i < libraries->count; i++)
        if (stat(libraries->items[i], &status) == 0)
            buffer_printf(&stamp, "%jd.%ld ", (intmax_t)status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec);
    if (shelf->stamp && !bytes_is(buffer_view(&stamp), shelf->stamp))
        empty(shelf);
    free(shelf->stamp);
    shelf->stamp = buffer_take(&stamp);
}

static void refill_in(struct shelf *shelf, double seconds)
{
    if (shelf->count < shelf->target && !evtimer_pending(shelf->refill, NULL))
        timer_start(shelf->refill, seconds);
}

/* One is ordered when the last is ready, so a profile that cannot start is not tried in a loop. */
static void on_changed(struct hosted *session, void *shelf)
{
    if (session->state == HOSTED_IDLE)
        refill_in(shelf, 0);
    else
        hosted_erase(unshelve(shelf, session), NULL, NULL);
}

static void on_refill(UNUSED int fd, UNUSED short what, void *argument)
{
    struct shelf *shelf = argument;
    drop_if_stale(shelf);
    struct record record = record_for(shelf->recipe->profile, gateway_new_id(shelf->gateway));
    struct hosted *session = hosted_new(shelf->gateway, &record);
    struct error err;
    if (hosted_launch(session, &err) < 0) {
        log_warning(shelf->recipe->profile->name, "%s", err.text);
        hosted_erase(session, NULL, NULL);
        return;
    }
    session->changed = on_changed;
    session->changed_context = shelf;
    TAILQ_INSERT_TAIL(&shelf->sessions, session, peers);
    shelf->count++;
}

struct stock *stock_new(struct gateway *gateway)
{
    struct stock *stock = xcalloc(1, sizeof *stock + gateway->recipe_count * sizeof(struct shelf));
    stock->count = gateway->recipe_count;
    for (size_t i = 0; i < stock->count; i++) {
        struct shelf *shelf = &stock->shelves[i];
        *shelf = (struct shelf){
            .recipe = gateway->recipes[i],
            .target = gateway->settings->stock,
            .sessions = TAILQ_HEAD_INITIALIZER(shelf->sessions),
            .refill = evtimer_new(gateway->loop, on_refill, shelf),
            .gateway = gateway,
        };
    }
    refill_in(&stock->shelves[0], 0);
    return stock;
}

void stock_close(struct stock *stock)
{
    for (size_t i = 0; stock && i < stock->count; i++) {
        struct shelf *shelf = &stock->shelves[i];
        shelf->target = 0;
        event_del(shelf->refill);
        free_pointer(&shelf->stamp);
        empty(shelf);
    }
}

void stock_free(struct stock **variable)
{
    AUTO_FREE struct stock *stock = TAKE(*variable);
    for (size_t i = 0; stock && i < stock->count; i++)
        event_free(stock->shelves[i].refill);
}

struct hosted *stock_take(struct stock *stock, const struct recipe *recipe)
{
    struct shelf *shelf = stock->shelves;
    while (shelf->recipe != recipe)
        shelf++;
    if (shelf->count)
        drop_if_stale(shelf);
    struct hosted *session = shelf->count ? unshelve(shelf, TAILQ_FIRST(&shelf->sessions)) : NULL;
    refill_in(shelf, REFILL_DELAY);
    return session;
}

size_t stock_ready(const struct stock *stock)
{
    size_t ready = 0;
    const struct hosted *session;
    for (size_t i = 0; i < stock->count; i++)
        TAILQ_FOREACH (session, &stock->shelves[i].sessions, peers)
            ready += session->state == HOSTED_IDLE;
    return ready;
}
