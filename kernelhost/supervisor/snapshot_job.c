#include "kernelhost/supervisor/snapshot_job.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/error_cause.h"
#include "base/file.h"
#include "base/timer.h"
#include "base/units.h"
#include "kernelhost/snapshots/files.h"
#include "kernelhost/snapshots/image.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/request.h"

#define BASE_TIMEOUT 60.0
#define SLOWEST_RATE (20.0 * MIB) /* a second, of memory and files */

struct job {
    struct snapshot_job public;
    TAILQ_ENTRY(job) entry;
    struct supervisor *supervisor;
    struct event *deadline;
    double timeout;
    struct error given_up; /* by us; else a cancelled job is one that nobody wants */
    atomic_bool cancelled;

    /* All that the thread uses. */
    struct store store;
    int workspace, engine;
    char *name, *needs, *same_as;
    json_t *order, *notes;
    uint64_t size;
};

static int check_names(const struct job *job, struct error *err)
{
    int folder = job->store.folder;
    AUTO_SNAPSHOT struct snapshot needed = {0};
    if (job->needs && snapshot_open(folder, job->needs, &needed, err) < 0) {
        err->number = ENOENT;
        return -1;
    }
    if (file_exists(folder, job->name) && job->public.is_new) {
        return error_because(err, EEXIST,
                             "there is a snapshot \"%s\" already; delete it, or choose another id",
                             job->name);
    }
    AUTO_STRINGS struct strings names = {0};
    size_t count = 0;
    if (file_list(folder, ".", &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        count += snapshot_name_valid(names.items[i]) && !same(names.items[i], job->name);
    if (count < STORE_MAX_SNAPSHOTS || !snapshot_name_valid(job->name))
        return 0;
    return error_because(err, EDQUOT, "a session has at most %d snapshots; delete one",
                         STORE_MAX_SNAPSHOTS);
}

static int add_variables(struct job *job, struct draft *draft, bool *quiet, struct error *err)
{
    if (job->engine >= 0)
        return image_save(draft, job->engine, job->order, quiet, err);
    if (!job->same_as) {
        json_array_append_new(json_object_get(draft->manifest, "not_saved"),
                              json_pack("{ss ss ss}", "name", "*", "type", "variables", "reason",
                                        "only the Python engine can save its variables"));
        return 0;
    }
    AUTO_SNAPSHOT struct snapshot source = {0};
    *quiet = true;
    if (snapshot_open(job->store.folder, job->same_as, &source, err) == 0)
        return image_borrow(draft, &source, err);
    err->number = ESTALE;
    return -1;
}

static json_t *save(struct job *job, struct error *err)
{
    AUTO_DRAFT struct draft draft = {0};
    bool quiet = false;
    if (check_names(job, err) < 0 || draft_begin(&draft, &job->store, err) < 0 ||
        add_variables(job, &draft, &quiet, err) < 0 ||
        (job->public.files && snapshot_save_files(&draft, job->name, job->workspace, err) < 0) ||
        json_object_update(draft.manifest, job->notes) < 0 ||
        draft_commit(&draft, job->name, err) < 0)
        return NULL;
    json_object_set_new(draft.manifest, "quiet", json_boolean(quiet));
    return json_incref(draft.manifest);
}

static int remove_all(const struct store *store, const char *names, struct error *err)
{
    for (struct bytes rest = bytes_of(names), each; bytes_split(&rest, ' ', &each);) {
        AUTO_FREE char *name = bytes_dup(each);
        if (store_remove(store, name, err) < 0 && (err->number != ENOENT || *name != '.'))
            return -1;
    }
    return 0;
}

/* While STORE_RESTORING exists, every supervisor of this session does it again before anything
 * else. */
static int go_to(const struct job *job, const struct snapshot *snapshot, bool has_files,
                 struct error *err)
{
    const struct store *store = &job->store;
    if (file_replace(store->folder, STORE_RESTORING, bytes_of(job->name), 0600, err) < 0 ||
        remove_all(store, SNAPSHOT_STALE " " SNAPSHOT_CURRENT, err) < 0 ||
        (has_files && snapshot_restore_files(store, snapshot, job->name, job->workspace, err) < 0))
        return -1;
    return image_copy(store, snapshot, SNAPSHOT_CURRENT, err);
}

static json_t *put_back(struct job *job, struct error *err)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    int result = snapshot_open(job->store.folder, job->name, &snapshot, err);
    bool has_files = job->workspace >= 0 && snapshot_has_files(&snapshot);
    if (result == 0 && !job->public.in_cell)
        result = go_to(job, &snapshot, has_files, err);
    else if (result == 0 && has_files)
        result = snapshot_restore_files(&job->store, &snapshot, job->name, job->workspace, err);
    return result < 0 ? NULL : json_incref(snapshot.manifest);
}

static json_t *perform(struct job *job, struct error *err)
{
    switch (job->public.task) {
    case TASK_SAVE:
        return save(job, err);
    case TASK_PUT_BACK:
        return put_back(job, err);
    case TASK_LOAD:
        return image_load(&job->store, job->name, job->engine, job->order, err);
    case TASK_PREPARED:
        return image_load_prepared(job->name, job->engine, job->order, err);
    case TASK_DELETE:
        return remove_all(&job->store, job->name, err) < 0 ? NULL : json_object();
    case TASK_LIST:
        break;
    }
    return store_list(job->store.folder, err);
}

static void work(void *argument)
{
    struct job *job = argument;
    if (store_lock(&job->store, &job->public.err) == 0)
        job->public.result = perform(job, &job->public.err);
    if (job->engine >= 0)
        shutdown(job->engine, SHUT_RDWR);
    store_unlock(&job->store);
    job->size = store_size(job->store.folder);
}

static void cancel(struct job *job)
{
    job->cancelled = true;
    if (job->engine >= 0)
        shutdown(job->engine, SHUT_RDWR);
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *argument)
{
    struct job *job = argument;
    if (!job->cancelled)
        error_set(&job->given_up, "it took longer than %s", duration_text(job->timeout).text);
    cancel(job);
}

static void on_done(void *argument)
{
    AUTO_FREE struct job *job = argument;
    struct supervisor *s = job->supervisor;
    TAILQ_REMOVE(&s->snapshots->jobs, job, entry);
    s->snapshots->size = job->size;
    job->public.failed = !job->public.result;
    job->public.cancelled = job->cancelled && !job->given_up.kind;
    if (job->public.failed && job->given_up.kind)
        job->public.err = job->given_up;
    if (job->public.done)
        job->public.done(s, &job->public);
    requests_advance(s);
    event_free(job->deadline);
    close_fd(&job->engine);
    json_decref(job->public.result);
    json_decref(job->order);
    json_decref(job->notes);
    free(job->name);
    free(job->needs);
    free(job->same_as);
}

/* Returns our end of a socket that the engine will read one order from. */
static int call_engine(struct supervisor *s, bool is_waiting)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    AUTO_CLOSE int theirs = pair[1];
    packet_send(s->snapshots->engine, "", 1, &(struct descriptors){{theirs}, 1});
    if (!is_waiting)
        jail_link_tell(s, "snapshot_order", BYTES("{}"));
    return pair[0];
}

static json_t *order_for(const struct supervisor *s, const struct snapshot_job *job)
{
    json_t *secrets = json_array();
    for (size_t i = 0; i < s->limits->secrets.count; i++) {
        const char *variable = s->limits->secrets.items[i];
        json_array_append_new(secrets, json_stringn(variable, strcspn(variable, "=")));
    }
    return json_pack("{so sb so*}", "secrets", secrets, "background", job->background,
                     "execution_count",
                     job->in_cell ? NULL : json_integer((json_int_t)s->snapshots->count));
}

static struct job *job_new(struct supervisor *s, const struct snapshot_job *wanted)
{
    struct snapshots *all = s->snapshots;
    struct usage usage = jail_link_usage(s);
    bool has_own_files = snapshots_are_sessions(s) && !s->limits->tenant_folder;
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){
        .public = *wanted,
        .supervisor = s,
        .deadline = evtimer_new(s->loop, on_deadline, job),
        .timeout = BASE_TIMEOUT + (double)(usage.memory + usage.disk + all->size) / SLOWEST_RATE,
        .store = {s->config->snapshots, s->limits->snapshot_disk, !snapshots_are_sessions(s),
                  &job->cancelled},
        .workspace = has_own_files ? s->config->workspace : -1,
        .engine = -1,
        .name = xstrdup(wanted->name ? wanted->name : ""),
        .needs = wanted->needs ? xstrdup(wanted->needs) : NULL,
        .same_as = all->same_as ? xstrdup(all->same_as) : NULL,
        .order = order_for(s, wanted),
        .notes =
            json_pack("{sI}", "journal", (json_int_t)(s->journal ? journal_end(s->journal) : 0)),
    };
    if (all->awake && s->pending_notice && s->pending_loss)
        json_object_set_new(job->notes, SNAPSHOT_UNTOLD, tree_text(bytes_of(s->pending_notice)));
    job->public.name = job->name;
    job->public.files &= job->workspace >= 0;
    if (wanted->task == TASK_LOAD || wanted->task == TASK_PREPARED ||
        (wanted->task == TASK_SAVE && s->checkpoints && !job->same_as))
        job->engine = call_engine(s, wanted->in_cell);
    return job;
}

int snapshot_jobs_set_up(struct supervisor *s, struct error *err)
{
    struct snapshots *all = s->snapshots = xcalloc(1, sizeof *all);
    TAILQ_INIT(&all->jobs);
    all->engine = -1;
    all->pool = thread_pool_new(s->loop, err);
    job_queue_init(&all->queue, all->pool, JOB_SHORT, 1);
    return all->pool ? 0 : -1;
}

void snapshot_job_start(struct supervisor *s, const struct snapshot_job *wanted)
{
    struct snapshots *all = s->snapshots;
    struct job *job = job_new(s, wanted);
    TAILQ_INSERT_TAIL(&all->jobs, job, entry);
    timer_start(job->deadline, job->timeout);
    job_queue_add(&all->queue, work, on_done, job);
}

bool snapshot_jobs_pending(const struct supervisor *s, bool even_yielding)
{
    const struct job *job;
    TAILQ_FOREACH (job, &s->snapshots->jobs, entry)
        if (even_yielding || !job->public.yields)
            return true;
    return false;
}

void snapshot_jobs_cancel(struct supervisor *s, bool all)
{
    struct job *job;
    TAILQ_FOREACH (job, &s->snapshots->jobs, entry)
        if (job->public.yields || (all && job->public.task != TASK_DELETE))
            cancel(job);
}

void snapshot_jobs_give_up_saving(struct supervisor *s, const char *reason)
{
    struct job *job;
    TAILQ_FOREACH (job, &s->snapshots->jobs, entry) {
        if (job->public.task == TASK_SAVE && job->engine >= 0 && !job->cancelled) {
            error_set(&job->given_up, "%s", reason);
            cancel(job);
        }
    }
}

void snapshot_jobs_finish(struct supervisor *s)
{
    snapshot_jobs_cancel(s, true);
    thread_pool_free(&s->snapshots->pool);
}
