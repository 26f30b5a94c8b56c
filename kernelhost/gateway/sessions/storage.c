/*
 * A session's folder: its record, the way to its files, and its end. Changes of a record go to the
 * disk on a thread, and those under one name stay in order.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/pending_calls.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/directory.h"
#include "sandbox/workspace.h"

#define MAX_RECORD_WEIGHT (256 * MIB) /* of one tenant's notes, metadata and variables */
#define VALUE_WEIGHT 160              /* of a small member of a JSON object */

struct change {
    struct gateway_session *session;
    struct request *held;
    void (*failed)(struct gateway_session *session);

    /* The thread's. */
    int sessions;
    struct record_text text;
    int result;
    struct error err;
};

static void on_changed_record(void *job)
{
    AUTO_FREE struct change *change = job;
    if (change->result < 0) {
        log_error(change->text.id.text, "%s", change->err.text);
        if (change->failed && !change->session->deleted)
            change->failed(change->session);
    }
    share_release_reply(change->held, change->result < 0 ? &change->err : NULL);
    record_text_free(&change->text);
    session_release(&change->session);
}

static struct job_queue *queue_of(const struct gateway_session *session)
{
    size_t sum = 0;
    for (const char *c = session->record.name; *c; c++)
        sum += (unsigned char)*c;
    return &session->tenant->writes[sum % WRITE_QUEUES];
}

static struct change *change_new(struct gateway_session *session)
{
    struct change *change = xmalloc(sizeof *change);
    *change = (struct change){
        .session = session_retain(session),
        .sessions = session->gateway->state->sessions,
        .text.id = session->record.id,
    };
    return change;
}

static void store(void *job)
{
    struct change *change = job;
    change->result = record_store(change->sessions, &change->text, &change->err);
}

void session_save(struct gateway_session *session, void (*failed)(struct gateway_session *session))
{
    if (session->deleted || session->record.damage)
        return;
    struct change *change = change_new(session);
    change->held = share_hold_reply(&session->tenant->share);
    change->failed = failed;
    change->text = record_spell(&session->record);
    job_queue_add(queue_of(session), store, on_changed_record, change);
}

static size_t weight_of(json_t *value)
{
    size_t weight = value ? VALUE_WEIGHT + json_string_length(value) : 0;
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner)
        weight += strlen(key) + weight_of(inner);
    for (size_t i = 0; i < json_array_size(value); i++)
        weight += weight_of(json_array_get(value, i));
    return weight;
}

void session_weigh(struct gateway_session *session)
{
    const struct record *record = &session->record;
    session->tenant->record_weight -= session->record_weight;
    session->record_weight =
        session->deleted
            ? 0
            : weight_of(record->notes) + weight_of(record->metadata) + weight_of(record->env);
    session->tenant->record_weight += session->record_weight;
}

int records_have_room(const struct tenant *tenant, struct error *err)
{
    if (tenant->record_weight < MAX_RECORD_WEIGHT)
        return 0;
    return error_because(err, EAGAIN, "this tenant's sessions hold %s of metadata; delete some",
                         size_text(MAX_RECORD_WEIGHT).text);
}

int session_note(struct gateway_session *session, const char *key, json_t *value, struct error *err)
{
    AUTO_JSON json_t *notes = json_copy(session->record.notes);
    if (value)
        json_object_set_new(notes, key, value);
    else
        json_object_del(notes, key);
    if (session_check(session, err) < 0 || (weight_of(notes) > weight_of(session->record.notes) &&
                                            records_have_room(session->tenant, err) < 0))
        return -1;
    if (json_dumpb(notes, NULL, 0, JSON_COMPACT) > RECORD_MAX_NOTES)
        return error_usage(err, "a session's metadata may be at most %s",
                           size_text(RECORD_MAX_NOTES).text);
    json_decref(session->record.notes);
    session->record.notes = TAKE(notes);
    session_weigh(session);
    session_save(session, NULL);
    return 0;
}

static void mark_used(void *job)
{
    const struct change *change = job;
    record_mark_used(change->sessions, change->text.id.text);
}

void session_touch(struct gateway_session *session)
{
    session->last_activity = clock_wall();
    if (session->link)
        calls_tell(session, "touch", BYTES("{}"));
    job_queue_add(queue_of(session), mark_used, on_changed_record, change_new(session));
}

int session_open_file(const struct gateway_session *session, const char *name, int flags,
                      struct error *err)
{
    if (session_check(session, err) < 0)
        return -1;
    AUTO_FREE char *path = xasprintf("%s/%s", session->record.id.text, name);
    int fd = openat(session->gateway->state->sessions, path, flags | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_system(err, "cannot open the session's %s", name) : fd;
}

struct workspace_place workspace_place_of(const struct gateway_session *session)
{
    struct workspace_place place = {session->gateway->state->sessions, session->record.id};
    AUTO_FREE char *root =
        session->resolved ? tenant_folder_root(session->resolved->profile) : NULL;
    struct error err;
    if (root) {
        place.tenant_folder =
            tenant_folder_path(session->resolved->profile, session->record.tenant, &err);
        place.trusted = strlen(root);
    }
    return place;
}

/* It may be a mount of its own, and an upload may come before the tenant's first jail has made it.
 */
static int open_tenant_folder(const struct workspace_place *place, struct error *err)
{
    AUTO_FREE char *top = xstrndup(place->tenant_folder, place->trusted);
    const char *rest = place->tenant_folder + place->trusted;
    struct open_how how = {O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int root = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int fd = root < 0 ? -1 : (int)syscall(SYS_openat2, root, rest, &how, sizeof how);
    if (root >= 0 && fd < 0 && errno == ENOENT &&
        (fd = workspace_open(root, rest, O_RDONLY | O_DIRECTORY | O_CREAT, err)) >= 0)
        fchmod(fd, 0700);
    return fd < 0 ? error_system(err, "cannot open the tenant's folder") : fd;
}

/* The link in the session's folder is not followed: the profile says where it must lead. */
int workspace_place_open(struct workspace_place *place, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" SESSION_WORKSPACE, place->id.text);
    int fd = openat(place->sessions, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOTDIR && place->tenant_folder)
        return open_tenant_folder(place, err);
    free_pointer(&place->tenant_folder); /* the session is older than the option */
    return fd < 0 ? error_system(err, "cannot open the session's workspace") : fd;
}

/* The record goes while the jail ends, and then the folder. A crash leaves it marked as waste. */
struct erasure {
    struct change *change;
    unsigned awaited;
    void (*done)(void *context);
    void *context;
};

/* The workspace goes first, so that the mark is still there if a crash cuts that short. */
static void remove_folder(void *job)
{
    struct change *change = ((struct erasure *)job)->change;
    const char *id = change->text.id.text;
    AUTO_FREE char *workspace = xasprintf("%s/" SESSION_WORKSPACE, id);
    struct error err;
    if ((workspace_remove(change->sessions, workspace, &err) < 0 && err.number != ENOENT) ||
        (workspace_remove(change->sessions, id, &err) < 0 && err.number != ENOENT))
        log_error(id, "%s; the next start will try again", err.text);
    else if (change->result < 0) /* a full disk may have refused the mark, which is now needless */
        change->result = fsync(change->sessions);
}

static void on_removed(void *job)
{
    AUTO_FREE struct erasure *erasure = job;
    if (erasure->done)
        erasure->done(erasure->context);
    on_changed_record(erasure->change);
}

static void on_step_over(void *job)
{
    struct erasure *erasure = job;
    const struct gateway_session *session = erasure->change->session;
    if (--erasure->awaited)
        return;
    if (session->tenant)
        job_queue_add(&session->tenant->share.short_jobs, remove_folder, on_removed, erasure);
    else
        thread_pool_run(session->gateway->workers, remove_folder, on_removed, erasure);
}

static void on_changed_state(struct gateway_session *session, void *erasure)
{
    if (session->link)
        return;
    session_watch(session, NULL, NULL);
    on_step_over(erasure);
}

static void mark_deleted(void *job)
{
    struct change *change = ((struct erasure *)job)->change;
    change->result = record_mark_deleted(change->sessions, change->text.id.text, &change->err);
}

void session_erase(struct gateway_session *session, void (*done)(void *context), void *context)
{
    struct erasure *erasure = xmalloc(sizeof *erasure);
    *erasure = (struct erasure){change_new(session), 1, done, context};
    session->deleted = true;
    if (session->tenant) {
        session_weigh(session);
        usage_charge_disk(session);
        erasure->awaited++;
        erasure->change->held = share_hold_reply(&session->tenant->share);
        job_queue_add(queue_of(session), mark_deleted, on_step_over, erasure);
    }
    session_watch(session, on_changed_state, erasure);
    session_stop(session);
    on_changed_state(session, erasure);
    session_release(&session);
}
