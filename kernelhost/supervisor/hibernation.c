#include "kernelhost/supervisor/hibernation.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/supervisor/publish.h"

#define QUIET_SECONDS 10.0
#define QUIET_PER_SAVE 20 /* so that background saves take a twentieth of the time at most */
#define REST_RETRY 0.05
#define MAX_NAMED 10
#define WHY_UNSAVED ".unsaved" /* what went wrong when the last kernel was put to rest */

struct rest {
    enum cause cause;
    unsigned flags;
    void (*settled)(struct supervisor *s, const char *failure);
    bool tried;
};

char *problems_text(const json_t *problems)
{
    struct buffer text = {0};
    size_t count = json_array_size(problems);
    for (size_t i = 0; i < MIN(count, MAX_NAMED); i++) {
        const json_t *problem = json_array_get(problems, i);
        buffer_printf(&text, "%s%.100s (%.300s)", i ? ", " : "", tree_string(problem, "name", ""),
                      tree_string(problem, "reason", ""));
    }
    if (count > MAX_NAMED)
        buffer_printf(&text, " and %zu more", count - MAX_NAMED);
    return buffer_take(&text);
}

void hibernation_publish(struct supervisor *s, const char *type, const json_t *content)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    publish_event(s, type, text.data);
}

static void set_name(char **variable, const char *name)
{
    free(*variable);
    *variable = name ? xstrdup(name) : NULL;
}

/* Takes the text, which may be NULL. */
static void tell_next_cell(struct supervisor *s, char *loss)
{
    free(s->pending_notice);
    s->pending_notice = loss;
    s->pending_loss = loss;
}

static bool store_has(const struct supervisor *s, const char *name)
{
    return snapshots_are_sessions(s) && file_exists(s->config->snapshots, name);
}

static int store_rename(const struct supervisor *s, const char *from, const char *to)
{
    int store = s->config->snapshots;
    if (renameat(store, from, store, to) == 0 && fsync(store) == 0)
        return 0;
    log_error(s->config->id, "cannot rename the image %s: %s", from, strerror(errno));
    return -1;
}

/* Needs no room on the disk, as a rename or a deletion may: the image can never load again. */
static void disown(const struct supervisor *s, const char *name)
{
    AUTO_FREE char *manifest = xasprintf("%s/" SNAPSHOT_MANIFEST, name);
    unlinkat(s->config->snapshots, manifest, 0);
}

static void delete_those_there(struct supervisor *s, const char *names)
{
    bool any = false;
    for (struct bytes rest = bytes_of(names), each; bytes_split(&rest, ' ', &each);) {
        AUTO_FREE char *name = bytes_dup(each);
        any |= store_has(s, name);
    }
    if (any)
        snapshot_job_start(s, &(struct snapshot_job){TASK_DELETE, names});
}

/* Waking */

static void arrive(struct supervisor *s, json_t *arrival)
{
    json_decref(s->snapshots->arrival);
    s->snapshots->arrival = arrival;
}

static void replace_jail(struct supervisor *s)
{
    s->snapshots->replacing = true;
    lifecycle_restart(&s->life);
}

static void on_put_back(struct supervisor *s, const struct snapshot_job *job)
{
    if (job->cancelled)
        return;
    set_name(&s->snapshots->target, NULL);
    if (!job->failed) {
        arrive(s, json_pack("{sO?}", "problems", json_object_get(job->result, "not_saved")));
        return;
    }
    arrive(s, json_pack("{so}", "error", tree_text(bytes_of(job->err.text))));
    tell_next_cell(s, xasprintf("A restore failed halfway, so the variables are lost and the files "
                                "may be a mixture: %s.",
                                job->err.text));
}

/* The image may load after an upgrade, or with more memory, so it stays where its user sees it. */
static void on_load_failed(struct supervisor *s, const struct snapshot_job *job)
{
    AUTO_FREE char *kept = xasprintf("unloaded-%.8s", uuid_new().text);
    log_warning(s->config->id, "cannot load the variables: %s", job->err.text);
    bool is_kept = !s->snapshots->arrival && store_rename(s, job->name, kept) == 0;
    if (!is_kept) {
        disown(s, job->name);
        hibernation_forget(s);
    }
    arrive(s, json_pack("{so}", "error", tree_text(bytes_of(job->err.text))));
    if (s->life.phase == PHASE_RUNNING)
        replace_jail(s);
    s->snapshots->failure = xasprintf(
        "This is a fresh kernel: the saved variables could not be loaded (%s). The files are "
        "still here%s%s.",
        job->err.text, is_kept ? ", and the variables in the snapshot " : "", is_kept ? kept : "");
}

static void add_new_problems(json_t *problems, json_t *more)
{
    AUTO_JSON json_t *named = json_object();
    json_t *problem;
    size_t i;
    json_array_foreach (problems, i, problem)
        json_object_set(named, tree_string(problem, "name", ""), problem);
    json_array_foreach (more, i, problem)
        if (!json_object_get(named, tree_string(problem, "name", "")))
            json_array_append(problems, problem);
}

static void on_loaded(struct supervisor *s, const struct snapshot_job *job)
{
    struct snapshots *all = s->snapshots;
    if (s->life.exiting || (job->cancelled && !all->died))
        return;
    if (job->failed || job->cancelled) {
        on_load_failed(s, job);
        return;
    }
    json_t *problems = json_object_get(job->result, "problems");
    json_int_t count = json_integer_value(json_object_get(job->result, "execution_count"));
    bool is_stale = same(job->name, SNAPSHOT_STALE);
    s->execution_count = (uint64_t)MAX(count, 0);
    all->awake = true;
    all->changed = is_stale;
    all->current = !is_stale;
    all->whole = !json_array_size(problems);
    set_name(&all->same_as, is_stale ? NULL : SNAPSHOT_CURRENT);

    AUTO_FREE char *missing = problems_text(problems);
    if (all->arrival) {
        add_new_problems(json_object_get(all->arrival, "problems"), problems);
        tell_next_cell(s, NULL);
        return;
    }
    AUTO_JSON json_t *event = json_pack("{sb sO}", "stale", is_stale, "not_restored", problems);
    hibernation_publish(s, "woke", event);
    if (is_stale)
        tell_next_cell(s, xasprintf("The last kernel ended before it could be saved. The variables "
                                    "are back as they were after cell %" JSON_INTEGER_FORMAT
                                    "; what later cells did to them is lost%s%s. The files are "
                                    "up to date.",
                                    count, *missing ? ", and so are " : "", missing));
    else
        tell_next_cell(s, *missing ? xasprintf("The session has come back in a new kernel, with "
                                               "its files and all its variables but %s.",
                                               missing)
                                   : NULL);
}

static void on_prepared(struct supervisor *s, const struct snapshot_job *job)
{
    struct snapshots *all = s->snapshots;
    if (s->life.exiting || (job->cancelled && !all->died))
        return;
    all->prepared = true;
    if (!job->failed) {
        AUTO_JSON json_t *event = json_pack("{ss}", "prepared", job->name);
        hibernation_publish(s, "woke", event);
        return;
    }
    log_warning(s->config->id, "cannot load the prepared variables: %s", job->err.text);
    free(all->failure);
    all->failure =
        xasprintf("The variables that sessions start with could not be loaded: %s.", job->err.text);
}

static char *read_note(const struct supervisor *s, const char *name)
{
    struct error ignored;
    AUTO_BUFFER struct buffer text = {0};
    return file_read(s->config->snapshots, name, KIB, &text, &ignored) < 0 ? NULL
                                                                           : buffer_take(&text);
}

static void wake_empty(struct supervisor *s)
{
    AUTO_FREE char *why = read_note(s, WHY_UNSAVED);
    if (s->snapshots->failure)
        tell_next_cell(s, TAKE(s->snapshots->failure));
    else if (why && s->pending_notice)
        tell_next_cell(s, xasprintf("%s They could not be saved: %s.", s->pending_notice, why));
    if (why)
        unlinkat(s->config->snapshots, WHY_UNSAVED, 0);
    s->snapshots->awake = true;
}

bool hibernation_wake(struct supervisor *s, bool may_sleep)
{
    struct snapshots *all = s->snapshots;
    if (all->rest || snapshot_jobs_pending(s, false) || !lifecycle_wake(&s->life))
        return false;
    if (all->awake && all->target)
        replace_jail(s);
    if (all->awake || !snapshots_are_sessions(s))
        return !all->target;

    if (all->target || (all->target = read_note(s, STORE_RESTORING))) {
        snapshot_job_start(s, &(struct snapshot_job){TASK_PUT_BACK, all->target, on_put_back});
        return false;
    }
    bool is_current = store_has(s, SNAPSHOT_CURRENT);
    if (!s->checkpoints || all->failure || (!is_current && !store_has(s, SNAPSHOT_STALE))) {
        bool needs_prepared = s->prepared && !all->prepared;
        all->died = false;
        if (needs_prepared)
            snapshot_job_start(s, &(struct snapshot_job){TASK_PREPARED, s->prepared, on_prepared});
        else
            wake_empty(s);
        return !needs_prepared;
    }
    if (is_current && may_sleep) {
        set_name(&all->same_as, SNAPSHOT_CURRENT);
        return true;
    }
    all->died = false;
    snapshot_job_start(s, &(struct snapshot_job){TASK_LOAD,
                                                 is_current ? SNAPSHOT_CURRENT : SNAPSHOT_STALE,
                                                 on_loaded});
    return false;
}

void hibernation_go_back(struct supervisor *s, const char *name)
{
    struct snapshots *all = s->snapshots;
    snapshot_jobs_cancel(s, false);
    arrive(s, NULL);
    set_name(&all->target, name);
    set_name(&all->same_as, NULL);
    free_pointer(&all->failure);
    all->count = MAX(all->count, s->execution_count);
}

/* Saving, and going to rest */

static void settle(struct supervisor *s, const char *failure)
{
    AUTO_FREE struct rest *rest = TAKE(s->snapshots->rest);
    bool goes = !failure || rest->flags & REST_ALWAYS;
    struct error ignored;
    if (goes && failure) {
        log_warning(s->config->id, "cannot save the variables: %s", failure);
        file_replace(s->config->snapshots, WHY_UNSAVED, bytes_of(failure), 0600, &ignored);
    }
    if (rest->settled)
        rest->settled(s, failure);
    requests_advance(s);
    if (goes && rest->flags & REST_EXIT)
        lifecycle_exit(&s->life, rest->cause);
    else if (goes)
        lifecycle_retire(&s->life, &(struct stop_reason){rest->cause});
}

static void save(struct supervisor *s, bool background);

/* `failure` is that of the save that has just ended, if any. */
static void go_on_resting(struct supervisor *s, const char *failure)
{
    struct snapshots *all = s->snapshots;
    if (!all->rest)
        return;
    if (snapshot_jobs_pending(s, true)) {
        timer_start(all->quiet_timer, REST_RETRY);
    } else if (all->changed && !s->limits->hibernate) {
        settle(s, all->rest->flags & REST_WHOLE ? "--hibernate is off for its profile" : NULL);
    } else if (all->changed && !all->rest->tried && s->life.phase == PHASE_RUNNING) {
        all->rest->tried = true;
        save(s, false);
    } else if (all->changed) {
        settle(s, failure ? failure : "the kernel is not running");
    } else {
        settle(s, all->rest->flags & REST_WHOLE && all->current && !all->whole
                      ? "some of its variables cannot be saved"
                      : NULL);
    }
}

static void on_saved(struct supervisor *s, const struct snapshot_job *job)
{
    struct snapshots *all = s->snapshots;
    all->last_save = clock_now() - all->last_save;
    bool is_last = all->rest && all->rest->tried;
    bool holds = is_last || json_is_true(json_object_get(job->result, "quiet"));
    bool whole = !json_array_size(json_object_get(job->result, "not_saved"));
    if (is_last && all->rest->flags & REST_WHOLE && !whole && !job->failed) {
        settle(s, "some of its variables cannot be saved");
        return;
    }
    if (!job->failed && !job->cancelled && holds &&
        store_rename(s, SNAPSHOT_STALE, SNAPSHOT_CURRENT) == 0) {
        all->current = true;
        all->changed = false;
        all->whole = whole;
        set_name(&all->same_as, SNAPSHOT_CURRENT);
    } else if (job->failed && job->err.number == ESTALE) {
        set_name(&all->same_as, NULL);
        save(s, job->background);
        return;
    } else if (job->failed && !job->cancelled && job->background && job->err.number != EBUSY) {
        log_warning(s->config->id, "cannot save the variables: %s", job->err.text);
    }
    go_on_resting(s, job->failed ? job->err.text : "it could not be kept as the current one");
}

/* It is stale until the loop, which alone knows whether a cell came meanwhile, says otherwise. */
static void save(struct supervisor *s, bool background)
{
    s->snapshots->last_save = clock_now();
    snapshot_job_start(s, &(struct snapshot_job){TASK_SAVE, SNAPSHOT_STALE, on_saved,
                                                 .yields = true, .background = background});
}

static bool kernel_is_wanted(const struct supervisor *s)
{
    const struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->message->channel == CHANNEL_SHELL)
            return true;
    return false;
}

static double quiet_period(const struct supervisor *s)
{
    double idle = s->limits->idle_timeout;
    double saving = snapshot_jobs_pending(s, true) ? 0 : s->snapshots->last_save;
    return MAX(idle ? MIN(QUIET_SECONDS, idle / 3) : QUIET_SECONDS, QUIET_PER_SAVE * saving);
}

static void on_quiet(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    double wait = s->last_activity + quiet_period(s) - clock_now();
    go_on_resting(s, NULL);
    if (s->snapshots->rest || !s->snapshots->changed || !s->limits->hibernate ||
        s->life.phase != PHASE_RUNNING)
        return;
    if (wait > 0 || kernel_is_wanted(s) || snapshot_jobs_pending(s, true) || s->frozen)
        timer_start(s->snapshots->quiet_timer, wait > 0 ? wait : quiet_period(s));
    else
        save(s, true);
}

int hibernation_rest(struct supervisor *s, enum cause cause, unsigned flags,
                     void (*settled)(struct supervisor *s, const char *failure), struct error *err)
{
    if (kernel_is_wanted(s) || (flags & REST_WHOLE && requests_working(s)))
        return error_set(err, "the session is busy; wait for its cell, or interrupt it");
    struct rest *rest = s->snapshots->rest;
    if (!rest)
        rest = s->snapshots->rest = xcalloc(1, sizeof *rest);
    else /* the stronger of the two */
        flags = (flags & rest->flags) | ((flags | rest->flags) & (REST_ALWAYS | REST_EXIT));
    *rest = (struct rest){cause, flags, settled ? settled : rest->settled, rest->tried};
    go_on_resting(s, NULL);
    return 0;
}

void hibernation_disturb(struct supervisor *s, bool changes)
{
    struct snapshots *all = s->snapshots;
    if (all->rest && !(all->rest->flags & REST_EXIT))
        free_pointer(&all->rest);
    if (!changes || !snapshots_are_sessions(s))
        return;
    snapshot_jobs_cancel(s, false);
    arrive(s, NULL);
    if (all->current && store_rename(s, SNAPSHOT_CURRENT, SNAPSHOT_STALE) < 0)
        disown(s, SNAPSHOT_CURRENT);
    all->current = false;
    all->changed = true;
    set_name(&all->same_as, NULL);
    if (s->limits->hibernate && !evtimer_pending(all->quiet_timer, NULL))
        timer_start(all->quiet_timer, quiet_period(s));
}

void hibernation_saved(struct supervisor *s, const char *name, const json_t *manifest)
{
    if (!s->snapshots->current && json_is_true(json_object_get(manifest, "quiet")))
        set_name(&s->snapshots->same_as, name);
}

void hibernation_yield(struct supervisor *s)
{
    snapshot_jobs_give_up_saving(s, "there is not enough memory to spare; raise --memory");
}

/* The end of a jail */

bool hibernation_has_all(const struct supervisor *s)
{
    const struct snapshots *all = s->snapshots;
    return all->replacing ||
           (all->current && all->whole && s->limits->hibernate &&
            (s->life.reason.cause == CAUSE_IDLE || s->life.reason.cause == CAUSE_REST));
}

void hibernation_forget(struct supervisor *s)
{
    struct snapshots *all = s->snapshots;
    snapshot_jobs_cancel(s, false);
    all->current = all->changed = false;
    all->count = 0;
    set_name(&all->same_as, NULL);
    delete_those_there(s, SNAPSHOT_CURRENT " " SNAPSHOT_STALE);
}

void hibernation_jail_started(struct supervisor *s, int engine)
{
    close_fd(&s->snapshots->engine);
    s->snapshots->engine = engine;
    fcntl(engine, F_SETFL, O_NONBLOCK);
}

void hibernation_jail_ended(struct supervisor *s)
{
    struct snapshots *all = s->snapshots;
    enum cause cause = s->life.reason.cause;
    bool is_ordered = cause == CAUSE_RESTART || cause == CAUSE_LIFETIME || cause == CAUSE_STOP;
    bool is_rest = cause == CAUSE_IDLE || cause == CAUSE_REST;
    bool is_kept = is_rest ? s->limits->hibernate : all->current;
    all->died = !is_ordered && !is_rest;
    snapshot_jobs_cancel(s, true);
    close_fd(&all->engine);
    if (!all->replacing && (is_ordered || (all->awake && !is_kept)))
        hibernation_forget(s);
    delete_those_there(s, is_rest || s->life.exiting ? STORE_MAPPED " " SNAPSHOT_BEFORE
                                                                    " " SNAPSHOT_BRANCH
                                                     : STORE_MAPPED);
    all->awake = all->prepared = all->replacing = all->changed = all->current = false;
    set_name(&all->same_as, NULL);
}

int hibernation_set_up(struct supervisor *s, struct error *err)
{
    if (snapshot_jobs_set_up(s, err) < 0)
        return -1;
    s->snapshots->quiet_timer = evtimer_new(s->loop, on_quiet, s);
    return 0;
}

void hibernation_close(struct supervisor *s)
{
    free_pointer(&s->snapshots->rest);
    snapshot_jobs_finish(s);
}
