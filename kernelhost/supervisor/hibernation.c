#include "kernelhost/supervisor/hibernation.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/supervisor/own_image.h"
#include "kernelhost/supervisor/request.h"

#define QUIET_SECONDS 10.0
#define QUIET_PER_SAVE 20 /* so that background saves take a twentieth of the time at most */
#define REST_RETRY 0.05

struct rest {
    enum cause cause;
    unsigned flags;
    void (*settled)(struct supervisor *s, const char *failure);
    bool tried;
};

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
        own_image_rename(s, SNAPSHOT_STALE, SNAPSHOT_CURRENT) == 0) {
        all->current = true;
        all->changed = false;
        all->whole = whole;
        replace_text(&all->same_as, SNAPSHOT_CURRENT);
    } else if (job->failed && job->err.number == ESTALE) {
        free_pointer(&all->same_as);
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
    own_image_delete(s, SNAPSHOT_CURRENT); /* what a failed deletion left would be in the way */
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
    json_decref(TAKE(all->arrival));
    if (all->current)
        own_image_rename(s, SNAPSHOT_CURRENT, SNAPSHOT_STALE);
    all->current = false;
    all->changed = true;
    free_pointer(&all->same_as);
    if (s->limits->hibernate && !evtimer_pending(all->quiet_timer, NULL))
        timer_start(all->quiet_timer, quiet_period(s));
}

void hibernation_saved(struct supervisor *s, const char *name, const json_t *manifest)
{
    if (!s->snapshots->current && json_is_true(json_object_get(manifest, "quiet")))
        replace_text(&s->snapshots->same_as, name);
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
        own_image_forget(s);
    own_image_delete(s, is_rest || s->life.exiting ? STORE_MAPPED " " SNAPSHOT_BEFORE
                                                                  " " SNAPSHOT_BRANCH
                                                   : STORE_MAPPED);
    all->awake = all->prepared = all->replacing = all->changed = all->current = false;
    free_pointer(&all->same_as);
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
