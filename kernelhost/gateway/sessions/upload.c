/*
 * An upload is written beside the workspace, where the jail cannot see it, and renamed into place
 * when it is whole. One step at a time runs on a worker: measure, write as often as needed, commit.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/files.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/audit.h"
#include "sandbox/workspace.h"

#define BATCH (512 * KIB)
#define BLOCK 512 /* the unit of st_blocks */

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

    /* The worker's while `working`. */
    int folder, workspace, fd;
    struct buffer path, writing;
    uint64_t used; /* by the workspace, less the file that is to be replaced */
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
    if (same(path, upload->path.data))
        upload->replaced = true;
    else
        upload->used += (uint64_t)status->st_blocks * BLOCK;
    return true;
}

/* The draft has no name until it is whole, so a crash leaves nothing behind. */
static int prepare(struct upload *upload, struct error *err)
{
    upload->workspace =
        workspace_open(upload->folder, SESSION_WORKSPACE, O_RDONLY | O_DIRECTORY, err);
    if (upload->workspace < 0 || workspace_walk(upload->workspace, add_up, upload, err) < 0)
        return -1;
    upload->fd = openat(upload->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644);
    return upload->fd < 0 ? error_system(err, "cannot start the upload") : 0;
}

static void measure(void *job)
{
    struct upload *upload = job;
    upload->failed = prepare(upload, &upload->err) < 0;
}

static void write_batch(void *job)
{
    struct upload *upload = job;
    if (file_write_fd(upload->fd, buffer_view(&upload->writing)) < 0)
        upload->failed = error_system(&upload->err, "cannot store the upload");
    buffer_truncate(&upload->writing, 0);
}

static int put_in_place(const struct upload *upload, struct error *err)
{
    AUTO_FREE char *parent_path = path_parent(upload->path.data);
    AUTO_CLOSE int parent =
        workspace_open(upload->workspace, parent_path, O_RDONLY | O_DIRECTORY | O_CREAT, err);
    if (parent < 0)
        return -1;
    AUTO_FREE char *unnamed = xasprintf("/proc/self/fd/%d", upload->fd);
    struct uuid draft = uuid_new();

    /* After a power cut, the file is only of use if its session is still known. */
    AUTO_CLOSE int record = openat(upload->folder, RECORD_FILE, O_RDONLY | O_CLOEXEC);
    if (record >= 0 && fdatasync(record) == 0 && fsync(upload->fd) == 0 &&
        linkat(AT_FDCWD, unnamed, upload->folder, draft.text, AT_SYMLINK_FOLLOW) == 0 &&
        renameat(upload->folder, draft.text, parent, path_name(upload->path.data)) == 0)
        return 0;
    error_system(err, "cannot store %s", upload->path.data);
    unlinkat(upload->folder, draft.text, 0);
    return -1;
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
}

static void end(struct upload *upload)
{
    struct gateway_session *session = upload->session;
    session->arriving -= upload->size;
    if (upload->committed && !upload->failed) {
        session->arrived += upload->size;
        session->tenant->counters.uploaded += upload->size;
        audit_write(session->gateway->audit, "upload", upload->token, &session->record,
                    json_pack("{so sI}", "path", tree_text(buffer_view(&upload->path)), "size",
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
    uint64_t quota = session->record.limits.quota.disk;
    uint64_t taken = upload->used + (session->arrived - upload->arrived_before) +
                     (session->arriving - upload->size);
    uint64_t room = quota - MIN(taken, quota);
    if (quota == 0 || (room > 0 && MAX(upload->size, upload->expected) <= room))
        return 0;
    return error_because(err, EDQUOT,
                         "the file does not fit: %s is left of the session's disk quota of %s; "
                         "delete some files, or raise --disk",
                         size_text(room).text, size_text(quota).text);
}

static void advance(struct upload *upload)
{
    if (upload->working || (!upload->whole && upload->waiting.size < BATCH))
        return;
    if (check_room(upload, &upload->err) < 0) {
        upload->failed = true;
        start_step(upload, close_files);
        return;
    }
    struct buffer spare = upload->writing;
    upload->writing = upload->waiting;
    upload->waiting = spare;
    upload->committed = upload->whole;
    start_step(upload, upload->whole ? commit : write_batch);
}

static void on_step(void *job)
{
    struct upload *upload = job;
    if (!upload->failed && !upload->committed)
        upload->failed = check_room(upload, &upload->err) < 0;
    if (upload->failed || upload->committed || !upload->handlers) {
        end(upload);
        return;
    }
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
    int folder = session_open_file(session, ".", O_RDONLY | O_DIRECTORY, err);
    if (folder < 0)
        return NULL;
    struct upload *upload = xmalloc(sizeof *upload);
    *upload = (struct upload){
        .session = session_retain(session),
        .token = token_retain((struct token *)token),
        .handlers = handlers,
        .context = context,
        .expected = expected,
        .arrived_before = session->arrived,
        .stalled = true,
        .folder = folder,
        .workspace = -1,
        .fd = -1,
    };
    buffer_add_bytes(&upload->path, buffer_view(&plain));
    session_touch(session);
    start_step(upload, measure);
    return upload;
}

bool upload_write(struct upload *upload, struct bytes piece)
{
    buffer_add_bytes(&upload->waiting, piece);
    upload->size += piece.size;
    upload->session->arriving += piece.size;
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
