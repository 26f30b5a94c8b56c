/*
 * An upload is written beside the workspace, where the jail cannot see it, and renamed into place
 * when it is whole. One step at a time runs on a worker: measure, write as often as needed, commit.
 * A tenant's folder may be on any filesystem, so there the draft is a hidden file within it.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "kernelhost/gateway/sessions/file_work.h"
#include "kernelhost/gateway/sessions/files.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/state/audit.h"
#include "sandbox/workspace.h"

#define BATCH (512 * KIB)
#define BLOCK 512 /* the unit of st_blocks */
#define PAGE (4 * KIB)

/* Between cells, a measurement serves for so long, or for this many times as long as it took. */
#define TRUST 1.0
#define TRUST_FACTOR 20

struct upload {
    /* The loop's. */
    struct gateway_session *session;
    struct token *token;
    const struct upload_handlers *handlers; /* NULL once abandoned */
    void *context;
    struct buffer waiting;
    uint64_t expected, size;
    uint64_t arrived_before; /* the session's count when the workspace was measured */
    bool working, whole, committed, stalled;
    bool measured; /* else `used` is from an earlier upload, and may be too high */

    /* The worker's while `working`. */
    struct workspace_place place;
    int folder, workspace, fd; /* the first is where the draft is */
    char *draft;
    double took; /* to measure, until that is noted */
    struct buffer path, writing;
    uint64_t used, freed; /* by the workspace, and by replacing a file in it */
    bool replaced, failed;
    struct error err;
};

static void on_step(void *job);

static void start_step(struct upload *upload, job_step *work)
{
    upload->working = true;
    job_queue_add(&upload->session->tenant->share.short_jobs, work, on_step, upload);
}

static bool add_up(void *context, const char *path, const struct stat *status)
{
    struct upload *upload = context;
    upload->used += (uint64_t)status->st_blocks * BLOCK;
    if (same(path, upload->path.data))
        upload->freed = (uint64_t)status->st_blocks * BLOCK;
    return true;
}

/* Where it can, the draft has no name until it is whole, so a crash leaves nothing behind. */
static int open_draft(struct upload *upload, struct error *err)
{
    struct workspace_place *place = &upload->place;
    if ((upload->workspace = workspace_place_open(place, err)) < 0)
        return -1;
    bool within = place->tenant_folder != NULL;
    upload->folder = openat(within ? upload->workspace : place->sessions,
                            within ? "." : place->id.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (upload->folder >= 0)
        upload->fd = openat(upload->folder, within ? upload->draft : ".",
                            (within ? O_CREAT | O_EXCL : O_TMPFILE) | O_WRONLY | O_CLOEXEC, 0644);
    return upload->fd < 0 ? error_system(err, "cannot start the upload") : 0;
}

static void prepare(void *job)
{
    struct upload *upload = job;
    upload->failed = upload->fd < 0 && open_draft(upload, &upload->err) < 0;
    if (upload->failed || !upload->measured)
        return;
    if (upload->place.tenant_folder) {
        upload->arrived_before = 0; /* there the quota is on what a session adds */
        return;
    }
    double began = clock_now();
    upload->used = 0;
    upload->failed = workspace_walk(upload->workspace, add_up, upload, &upload->err) < 0;
    upload->took = clock_now() - began;
}

static void start_preparing(struct upload *upload, bool measure)
{
    const struct arrivals *arrivals = &upload->session->arrivals;
    upload->measured = measure;
    upload->used = arrivals->measured;
    upload->arrived_before = measure ? arrivals->arrived : arrivals->arrived_by_then;
    upload->working = upload->failed = true; /* until it is prepared */
    file_work_start(upload->session, prepare, on_step, upload, &upload->err);
}

void uploads_measure_again(struct gateway_session *session)
{
    session->arrivals.trusted_until = 0;
}

/* Or the last of a thousand small files would walk past all the others. */
static void share_measurement(struct upload *upload)
{
    struct arrivals *arrivals = &upload->session->arrivals;
    arrivals->measured = upload->used;
    arrivals->arrived_by_then = upload->arrived_before;
    arrivals->trusted_until = clock_now() + MAX(TRUST, upload->took * TRUST_FACTOR);
    upload->took = 0;
}

static void write_batch(void *job)
{
    struct upload *upload = job;
    if (file_write_fd(upload->fd, buffer_view(&upload->writing)) < 0)
        upload->failed = error_system(&upload->err, "cannot store the upload");
    buffer_truncate(&upload->writing, 0);
}

static int put_in_place(struct upload *upload, struct error *err)
{
    AUTO_FREE char *parent_path = path_parent(upload->path.data);
    AUTO_CLOSE int parent =
        workspace_open(upload->workspace, parent_path, O_RDONLY | O_DIRECTORY | O_CREAT, err);
    if (parent < 0)
        return -1;
    AUTO_FREE char *unnamed = xasprintf("/proc/self/fd/%d", upload->fd);
    const char *name = path_name(upload->path.data);
    struct stat old;
    upload->replaced = fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (upload->replaced && S_ISREG(old.st_mode))
        fchmod(upload->fd, (old.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    if (fsync(upload->fd) < 0 ||
        (!upload->place.tenant_folder &&
         linkat(AT_FDCWD, unnamed, upload->folder, upload->draft, AT_SYMLINK_FOLLOW) < 0) ||
        renameat(upload->folder, upload->draft, parent, name) < 0 || fsync(parent) < 0)
        return error_system(err, "cannot store %s", upload->path.data);
    return 0;
}

static void commit(void *job)
{
    struct upload *upload = job;
    write_batch(upload);
    if (!upload->failed && put_in_place(upload, &upload->err) < 0)
        upload->failed = files_explain(upload->path.data, &upload->err);
}

/* Closing a large file that has no name frees its blocks, which takes a while. */
static void close_files(void *job)
{
    struct upload *upload = job;
    if (upload->fd >= 0 && (upload->failed || !upload->committed))
        unlinkat(upload->folder, upload->draft, 0);
    close_fd(&upload->fd);
    close_fd(&upload->workspace);
    close_fd(&upload->folder);
}

static void upload_free(void *job)
{
    AUTO_FREE struct upload *upload = job;
    session_release(&upload->session);
    token_release(&upload->token);
    buffer_free(&upload->waiting);
    buffer_free(&upload->writing);
    buffer_free(&upload->path);
    free(upload->place.tenant_folder);
    free(upload->draft);
}

static void end(struct upload *upload)
{
    struct gateway_session *session = upload->session;
    session->arrivals.arriving -= upload->size;
    if (upload->committed && !upload->failed) {
        session->arrivals.arrived += roundup(upload->size, PAGE);
        usage_add_upload(session, roundup(upload->size, PAGE), upload->replaced);
        session->tenant->counters.uploaded += upload->size;
        audit_write(session->gateway->audit, "upload", upload->token, &session->record,
                    json_pack("{so sI}", "path", files_spell(buffer_view(&upload->path)), "size",
                              (json_int_t)upload->size));
        session_touch(session);
    }
    if (upload->handlers)
        upload->handlers->done(upload->context, upload->size, upload->replaced,
                               upload->failed ? &upload->err : NULL);
    job_queue_add(&session->tenant->share.short_jobs, close_files, upload_free, upload);
}

/* Other uploads to the session count too, both those under way and those that landed meanwhile. */
static int check_room(const struct upload *upload, struct error *err)
{
    const struct gateway_session *session = upload->session;
    if (session->deleted)
        return error_because(err, ENOENT, "the session was deleted");
    if (tenant_has_disk(session->tenant, MAX(upload->size, upload->expected), err) < 0)
        return -1;
    uint64_t quota = session->record.limits.quota.disk;
    uint64_t taken = upload->used - upload->freed +
                     (session->arrivals.arrived - upload->arrived_before) +
                     (session->arrivals.arriving - upload->size);
    uint64_t room = quota - MIN(taken, quota);
    if (quota == 0 || (room > 0 && MAX(upload->size, upload->expected) <= room))
        return 0;
    return error_because(err, EDQUOT,
                         "the file does not fit: %s is left of the session's disk quota of %s; "
                         "delete some files, or raise --disk",
                         size_text(room).text, size_text(quota).text);
}

/* Nothing is refused on an old measurement. False if a step was started instead. */
static bool keep_to_quota(struct upload *upload)
{
    if (check_room(upload, &upload->err) == 0)
        return true;
    upload->failed = upload->measured;
    if (upload->failed)
        start_step(upload, close_files);
    else
        start_preparing(upload, true);
    return false;
}

static void advance(struct upload *upload)
{
    if (upload->working || (!upload->whole && upload->waiting.size < BATCH) ||
        !keep_to_quota(upload))
        return;
    struct buffer spare = upload->writing;
    upload->writing = upload->waiting;
    upload->waiting = spare;
    upload->committed = upload->whole;
    start_step(upload, upload->whole ? commit : write_batch);
}

static void on_step(void *job)
{
    struct upload *upload = job;
    if (upload->took > 0 && !upload->failed)
        share_measurement(upload);
    if (upload->failed || upload->committed || !upload->handlers) {
        end(upload);
        return;
    }
    if (!keep_to_quota(upload))
        return;
    upload->working = false;
    advance(upload);
    if (upload->stalled && !upload->whole && upload->handlers->ready) {
        upload->stalled = false;
        upload->handlers->ready(upload->context);
    }
}

struct upload *upload_start(struct gateway_session *session, const struct token *token,
                            const char *path, uint64_t expected,
                            const struct upload_handlers *handlers, void *context,
                            struct error *err)
{
    AUTO_BUFFER struct buffer plain = {0};
    if (files_resolve(&plain, path, err) < 0)
        return NULL;
    if (plain.size == 0 || ends_with(path, "/")) {
        error_usage(err, "the path must end in the file's name");
        return NULL;
    }
    if (session_check(session, err) < 0)
        return NULL;
    struct upload *upload = xmalloc(sizeof *upload);
    *upload = (struct upload){
        .session = session_retain(session),
        .token = token_retain((struct token *)token),
        .handlers = handlers,
        .context = context,
        .expected = expected,
        .stalled = true,
        .place = workspace_place_of(session),
        .draft = xasprintf(".upload-%s", uuid_new().text),
        .folder = -1,
        .workspace = -1,
        .fd = -1,
    };
    buffer_add_bytes(&upload->path, buffer_view(&plain));
    session_touch(session);
    start_preparing(upload, session->running || clock_now() >= session->arrivals.trusted_until);
    return upload;
}

bool upload_write(struct upload *upload, struct bytes piece)
{
    buffer_add_bytes(&upload->waiting, piece);
    upload->size += piece.size;
    upload->session->arrivals.arriving += piece.size;
    advance(upload);
    upload->stalled = upload->waiting.size >= BATCH;
    return !upload->stalled;
}

void upload_finish(struct upload *upload)
{
    upload->whole = true;
    advance(upload);
}

void upload_abandon(struct upload *upload)
{
    upload->handlers = NULL;
    if (!upload->working)
        end(upload);
}
