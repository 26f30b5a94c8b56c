#include "kernelhost/receipts/environment_log.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/receipts/controls.h"
#include "kernelhost/receipts/package_watch.h"
#include "sandbox/privilege.h"

#define FOLDER "environments"
#define VERSION 1
#define MAX_PERIOD_SIZE (16 * MIB)
#define LOOK_SECONDS 2.0

struct watched {
    const struct resolved_profile *resolved;
    int folder;
    pthread_mutex_t lock; /* of all below */
    struct package_watch *packages;
    json_t *period; /* the last one */
    double since;
    json_t *latest; /* an inventory that the loop has not had yet */
};

struct environment_log {
    struct watched *profiles;
    size_t count;
    struct event *timer;
    struct thread_pool *pool;
    json_t *inventories;
    json_t *latest; /* by profile name; the job's while one runs */
};

/* Finds the period that holds `time`. Without one, `*period` is NULL. */
static int read_period(int folder, double time, json_t **period, double *since, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    *period = NULL;
    if (file_list(folder, ".", &names, err) < 0)
        return -1;
    for (size_t i = names.count; i-- > 0;) {
        char *end;
        *since = (double)strtoull(names.items[i], &end, 10) / 1e6;
        if (*end || *since > time)
            continue;
        *period = tree_load(folder, names.items[i], MAX_PERIOD_SIZE, err);
        if (*period && json_integer_value(json_object_get(*period, "version")) == VERSION)
            break;
        log_warning(NULL, FOLDER "/*/%s is damaged, or from a newer kernelhost", names.items[i]);
        json_decref(TAKE(*period));
        break;
    }
    return 0;
}

/* Begins a period if anything has changed. */
static int look(struct watched *watched, struct error *err)
{
    double changed;
    if (!package_watch_changed(watched->packages, &changed))
        return 0;
    struct error unreadable;
    json_t *inventory = package_watch_take(watched->packages, &unreadable);
    if (!inventory)
        log_warning(watched->resolved->profile->name, "receipts will not name the packages: %s",
                    unreadable.text);
    AUTO_JSON json_t *period =
        json_pack("{si so so?}", "version", VERSION, "controls",
                  controls_describe(watched->resolved->profile), "inventory", inventory);
    if (json_equal(period, watched->period))
        return 0;

    /* Options change only as a server starts. */
    bool same_controls = json_equal(json_object_get(period, "controls"),
                                    json_object_get(watched->period, "controls"));
    double since = watched->period && !same_controls ? clock_wall() : changed;
    since = MAX(since, watched->since + 0.001);
    AUTO_FREE char *name = xasprintf("%018.0f", since * 1e6);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, period);
    if (file_replace(watched->folder, name, buffer_view(&text), 0644, err) < 0) {
        package_watch_forget(watched->packages);
        return error_wrap(err, "cannot record the packages of \"%s\"",
                          watched->resolved->profile->name);
    }
    json_decref(watched->latest);
    watched->latest = json_deep_copy(inventory);
    json_decref(watched->period);
    watched->period = TAKE(period);
    watched->since = since;
    return 0;
}

static int open_folder(int parent, const char *name, struct error *err)
{
    struct account account = privilege_account();
    if (file_make_folders(parent, name, 0700, err) < 0)
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchown(fd, account.uid, account.gid) < 0)
        return error_system(err, "cannot open %s in the state directory", name);
    return take_fd(&fd);
}

struct environment_log *environment_log_open(int state, struct resolved_profile *const *profiles,
                                             size_t count, struct error *err)
{
    AUTO(environment_log_close) struct environment_log *log = xcalloc(1, sizeof *log);
    log->profiles = xcalloc(count, sizeof *log->profiles);
    log->latest = json_object();
    AUTO_CLOSE int root = open_folder(state, FOLDER, err);
    for (size_t i = 0; root >= 0 && i < count; i++) {
        struct watched *watched = &log->profiles[log->count++];
        *watched = (struct watched){profiles[i], open_folder(root, profiles[i]->profile->name, err),
                                    PTHREAD_MUTEX_INITIALIZER,
                                    package_watch_new(&profiles[i]->installation)};
        if (watched->folder < 0 ||
            read_period(watched->folder, INFINITY, &watched->period, &watched->since, err) < 0)
            return NULL;
        struct error full;
        if (look(watched, &full) < 0)
            log_warning(NULL, "%s", full.text);
    }
    return root < 0 ? NULL : TAKE(log);
}

void environment_log_close(struct environment_log **variable)
{
    AUTO_FREE struct environment_log *log = TAKE(*variable);
    if (!log)
        return;
    for (struct watched *watched = log->profiles; watched < log->profiles + log->count; watched++) {
        close_fd(&watched->folder);
        package_watch_free(&watched->packages);
        json_decref(watched->period);
        json_decref(watched->latest);
    }
    if (log->timer)
        event_free(log->timer);
    json_decref(log->latest);
    free(log->profiles);
}

static void look_at_all(void *job)
{
    struct environment_log *log = job;
    for (struct watched *watched = log->profiles; watched < log->profiles + log->count; watched++) {
        struct error told_to_receipts;
        pthread_mutex_lock(&watched->lock);
        look(watched, &told_to_receipts);
        if (watched->latest)
            json_object_set_new(log->latest, watched->resolved->profile->name,
                                TAKE(watched->latest));
        pthread_mutex_unlock(&watched->lock);
    }
}

static void on_looked(void *job)
{
    struct environment_log *log = job;
    json_object_update(log->inventories, log->latest);
    json_object_clear(log->latest);
    timer_start(log->timer, LOOK_SECONDS);
}

static void on_timer(UNUSED int fd, UNUSED short what, void *argument)
{
    struct environment_log *log = argument;
    thread_pool_run(log->pool, look_at_all, on_looked, log);
}

void environment_log_watch(struct environment_log *log, struct event_base *loop,
                           struct thread_pool *pool, json_t *inventories)
{
    if (!log)
        return;
    log->timer = evtimer_new(loop, on_timer, log);
    log->pool = pool;
    log->inventories = inventories;
    timer_start(log->timer, LOOK_SECONDS);
}

int environment_log_read(void *context, const struct profile *profile, double time,
                         struct setting *setting, struct error *err)
{
    struct environment_log *log = context;
    struct watched *watched = log->profiles;
    while (!same(watched->resolved->profile->name, profile->name))
        watched++;
    pthread_mutex_lock(&watched->lock);
    int result = look(watched, err);
    pthread_mutex_unlock(&watched->lock);

    AUTO_JSON json_t *period = NULL;
    if (result < 0 || read_period(watched->folder, time, &period, &setting->since, err) < 0)
        return -1;
    setting->controls = json_incref(json_object_get(period, "controls"));
    setting->inventory = json_incref(json_object_get(period, "inventory"));
    return 0;
}
