#include "kernelhost/supervisor/waking.h"

#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "kernelhost/supervisor/own_image.h"
#include "kernelhost/supervisor/publish.h"

#define MAX_NAMED 10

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

/* Takes the text, which may be NULL. */
static void tell_next_cell(struct supervisor *s, char *loss)
{
    free(s->pending_notice);
    s->pending_notice = loss;
    s->pending_loss = loss;
}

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

static int remove_mark(const struct supervisor *s)
{
    int store = s->config->snapshots;
    return unlinkat(store, STORE_RESTORING, 0) == 0 ? fsync(store) : errno == ENOENT ? 0 : -1;
}

static void on_put_back(struct supervisor *s, const struct snapshot_job *job)
{
    if (job->cancelled)
        return;
    free_pointer(&s->snapshots->target);
    if (remove_mark(s) < 0) { /* the next to find it would undo whatever cells did meanwhile */
        log_error(s->config->id, "cannot conclude a restore: %s", strerror(errno));
        lifecycle_exit(&s->life, CAUSE_STOP);
    }
    if (!job->failed) {
        arrive(s, json_pack("{sO?}", "problems", json_object_get(job->result, "not_saved")));
        return;
    }
    /* The state before may by now be the only copy of some files, so its user gets it. */
    AUTO_FREE char *kept = xasprintf("unrestored-%.8s", uuid_new().text);
    bool is_kept = same(job->name, SNAPSHOT_BEFORE) && own_image_rename(s, job->name, kept) == 0;
    AUTO_FREE char *why =
        xasprintf("%s%s%s", job->err.text, is_kept ? "; all that was here is in the snapshot " : "",
                  is_kept ? kept : "");
    arrive(s, json_pack("{so}", "error", tree_text(bytes_of(why))));
    tell_next_cell(s, xasprintf("A restore failed halfway, so the variables are lost and the files "
                                "may be a mixture: %s.",
                                why));
}

/* The image may load after an upgrade, or with more memory, so it stays where its user sees it. */
static void on_load_failed(struct supervisor *s, const struct snapshot_job *job)
{
    AUTO_FREE char *kept = xasprintf("unloaded-%.8s", uuid_new().text);
    log_warning(s->config->id, "cannot load the variables: %s", job->err.text);
    bool is_kept = !s->snapshots->arrival && own_image_rename(s, job->name, kept) == 0;
    if (!is_kept)
        own_image_forget(s);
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
    replace_text(&all->same_as, is_stale ? NULL : SNAPSHOT_CURRENT);

    AUTO_FREE char *missing = problems_text(problems);
    const char *untold = tree_string(job->result, SNAPSHOT_UNTOLD, NULL);
    tell_next_cell(s, untold ? xstrdup(untold) : NULL);
    if (all->arrival) {
        add_new_problems(json_object_get(all->arrival, "problems"), problems);
        return;
    }
    AUTO_JSON json_t *event = json_pack("{sb sO}", "stale", is_stale, "not_restored", problems);
    publish_tree(s, "woke", event);
    if (is_stale)
        tell_next_cell(s, xasprintf("The last kernel ended before it could be saved. The variables "
                                    "are back as they were after cell %" JSON_INTEGER_FORMAT
                                    "; what later cells did to them is lost%s%s. The files are "
                                    "up to date.",
                                    count, *missing ? ", and so are " : "", missing));
    else if (*missing && !untold)
        tell_next_cell(s, xasprintf("The session has come back in a new kernel, with its files and "
                                    "all its variables but %s.",
                                    missing));
}

static void on_prepared(struct supervisor *s, const struct snapshot_job *job)
{
    struct snapshots *all = s->snapshots;
    if (s->life.exiting || (job->cancelled && !all->died))
        return;
    all->prepared = true;
    if (!job->failed) {
        AUTO_JSON json_t *event = json_pack("{ss}", "prepared", job->name);
        publish_tree(s, "woke", event);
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

bool waking_wake(struct supervisor *s, bool may_sleep)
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
    bool is_current = own_image_exists(s, SNAPSHOT_CURRENT);
    if (!s->checkpoints || all->failure || (!is_current && !own_image_exists(s, SNAPSHOT_STALE))) {
        bool needs_prepared = s->prepared && !all->prepared;
        all->died = false;
        if (needs_prepared)
            snapshot_job_start(s, &(struct snapshot_job){TASK_PREPARED, s->prepared, on_prepared});
        else
            wake_empty(s);
        return !needs_prepared;
    }
    if (is_current && may_sleep) {
        replace_text(&all->same_as, SNAPSHOT_CURRENT);
        return true;
    }
    all->died = false;
    snapshot_job_start(s, &(struct snapshot_job){TASK_LOAD,
                                                 is_current ? SNAPSHOT_CURRENT : SNAPSHOT_STALE,
                                                 on_loaded});
    return false;
}

void waking_go_back(struct supervisor *s, const char *name)
{
    struct snapshots *all = s->snapshots;
    snapshot_jobs_cancel(s, false);
    arrive(s, NULL);
    replace_text(&all->target, name);
    free_pointer(&all->same_as);
    free_pointer(&all->failure);
    all->count = MAX(all->count, s->execution_count);
}
