#include "kernelhost/gateway/sessions/files.h"

#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_attributes.h"
#include "base/file_name.h"
#include "base/text.h"
#include "kernelhost/gateway/sessions/file_work.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/governance/export.h"
#include "kernelhost/state/audit.h"
#include "sandbox/workspace.h"

#define MAX_DEPTH 64
#define MAX_PATH (PATH_MAX / 2)

struct entry {
    char *path;
    struct stat status;
};

/* One operation. Its work runs on a thread, and sees neither the session nor the token. */
struct file_job {
    struct gateway_session *session;
    struct token *token;
    struct workspace_place place;
    int workspace;
    job_step *work;
    struct buffer path;
    bool failed;
    struct error err;

    int fd;
    uint64_t size;
    size_t limit;
    struct buffer content;
    struct entry *entries;
    size_t count;
    bool skipped;
    json_t *listing;
    json_t *paths, *given;
    const char *prefix;

    union {
        files_listed *listed;
        files_opened *opened;
        files_content *read;
        files_done *removed;
    };
    void *context;
};

int files_resolve(struct buffer *out, const char *path, struct error *err)
{
    if (path_within(path, SERVER_WORKSPACE))
        path += strlen(SERVER_WORKSPACE);
    else if (*path == '/')
        return error_usage(err, "a path must be relative, or beneath " SERVER_WORKSPACE);
    AUTO_BUFFER struct buffer raw = {0};
    file_name_read(&raw, bytes_of(path));
    if (!utf8_valid(bytes_of(path)) || raw.size >= MAX_PATH)
        return error_usage(err, "a path must be UTF-8 and shorter than %d bytes", MAX_PATH);
    size_t depth = 0;
    buffer_add_text(out, "");
    for (struct bytes rest = buffer_view(&raw), piece; bytes_split(&rest, '/', &piece);) {
        if (piece.size == 0 || bytes_is(piece, "."))
            continue;
        if (bytes_is(piece, ".."))
            return error_usage(err, "a path may not contain \"..\"");
        if (piece.size > NAME_MAX || depth == MAX_DEPTH)
            return error_usage(err, "a path may have %d parts of %d bytes each", MAX_DEPTH,
                               NAME_MAX);
        buffer_printf(out, "%s%.*s", depth++ ? "/" : "", BYTES_ARG(piece));
    }
    return 0;
}

json_t *files_spell(struct bytes path)
{
    AUTO_BUFFER struct buffer spelled = {0};
    file_name_spell(&spelled, path);
    return tree_text(buffer_view(&spelled));
}

int files_explain(const char *path, struct error *err)
{
    switch (err->number) {
    case ENOENT:
        return error_because(err, ENOENT, "there is no file \"%s\" in this session", path);
    case EISDIR:
    case ENOTEMPTY:
        return error_because(err, EEXIST, "the path \"%s\" is a folder, not a file", path);
    case ENOTDIR:
        return error_because(err, EEXIST, "the path \"%s\" has a file where a folder should be",
                             path);
    case ELOOP:
    case EXDEV:
    case ENXIO:
        err->number = EACCES;
        return error_as(err, ERROR_FAILED);
    default:
        return -1;
    }
}

static struct file_job *file_job_new(struct gateway_session *session, const struct token *token,
                                     const char *path, void *context)
{
    struct file_job *task = xmalloc(sizeof *task);
    *task = (struct file_job){
        .session = session_retain(session),
        .token = token_retain((struct token *)token),
        .place = workspace_place_of(session),
        .workspace = -1,
        .fd = -1,
        .context = context,
    };
    task->failed =
        files_resolve(&task->path, path, &task->err) < 0 || session_check(session, &task->err) < 0;
    return task;
}

static void file_job_free(struct file_job **variable)
{
    AUTO_FREE struct file_job *task = TAKE(*variable);
    session_release(&task->session);
    token_release(&task->token);
    free(task->place.tenant_folder);
    close_fd(&task->fd);
    buffer_free(&task->path);
    buffer_free(&task->content);
    json_decref(task->listing);
    json_decref(task->paths);
    json_decref(task->given);
}

static void work_in_workspace(void *job)
{
    struct file_job *task = job;
    task->workspace = workspace_place_open(&task->place, &task->err);
    task->failed = task->workspace < 0;
    if (!task->failed)
        task->work(task);
    close_fd(&task->workspace);
}

/* Even a refusal goes round by a worker, so that every callback comes from the loop. */
static void file_job_run(struct file_job *task, job_step *work, job_step *done)
{
    task->work = work;
    if (task->failed) {
        job_queue_add(&task->session->tenant->share.short_jobs, NULL, done, task);
        return;
    }
    task->failed = true; /* until the workspace is open */
    file_work_start(task->session, work_in_workspace, done, task, &task->err);
}

static void fail(struct file_job *task)
{
    task->failed = true;
    files_explain(task->path.data, &task->err);
}

static const struct error *conclude(struct file_job *task, const char *event, json_t *details)
{
    if (task->failed) {
        json_decref(details);
        return &task->err;
    }
    json_object_set_new(details, "path", files_spell(buffer_view(&task->path)));
    audit_write(task->session->gateway->audit, event, task->token, &task->session->record, details);
    session_touch(task->session);
    return NULL;
}

static bool can_be_named(const char *path)
{
    size_t depth = 1;
    for (const char *c = path; *c; c++)
        depth += *c == '/';
    return depth <= MAX_DEPTH && strlen(path) < MAX_PATH;
}

static bool collect(void *context, const char *path, const struct stat *status)
{
    struct file_job *task = context;
    if (task->path.size == 0 && path_within(path, PACKAGES_FOLDER))
        return true;
    AUTO_FREE char *whole = xasprintf("%s%s%s", task->path.data, task->path.size ? "/" : "", path);
    if (can_be_named(whole))
        *APPEND(task->entries, task->count) = (struct entry){TAKE(whole), *status};
    else
        task->skipped = true;
    return task->count <= FILES_MAX_LISTED;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

static json_t *describe(const struct entry *entry)
{
    const struct stat *status = &entry->status;
    bool regular = S_ISREG(status->st_mode);
    const char *other = S_ISDIR(status->st_mode) ? "folder" : "other";
    double modified = (double)status->st_mtim.tv_sec + (double)status->st_mtim.tv_nsec / 1e9;
    return json_pack("{so ss sI ss}", "path", files_spell(bytes_of(entry->path)), "type",
                     regular ? "file" : other, "size", (json_int_t)(regular ? status->st_size : 0),
                     "modified", timestamp_of(modified).text);
}

static void list(void *job)
{
    struct file_job *task = job;
    task->fd = workspace_open(task->workspace, task->path.data, O_RDONLY | O_DIRECTORY, &task->err);
    if (task->fd < 0 || workspace_walk(task->fd, collect, task, &task->err) < 0)
        fail(task);
    if (task->count)
        qsort(task->entries, task->count, sizeof *task->entries, by_path);
    json_t *files = json_array();
    for (size_t i = 0; i < task->count; i++) {
        if (i < FILES_MAX_LISTED)
            json_array_append_new(files, describe(&task->entries[i]));
        free(task->entries[i].path);
    }
    free(task->entries);
    task->listing = json_pack("{so sb}", "files", files, "truncated",
                              task->skipped || task->count > FILES_MAX_LISTED);
}

static void on_listed(void *job)
{
    AUTO(file_job_free) struct file_job *task = job;
    task->listed(task->context, task->listing, task->failed ? &task->err : NULL);
}

void files_list(struct gateway_session *session, const char *folder, files_listed *done,
                void *context)
{
    struct file_job *task = file_job_new(session, NULL, folder, context);
    task->listed = done;
    file_job_run(task, list, on_listed);
}

static json_t *attributes_as_text(int fd, const char *prefix)
{
    AUTO_JSON json_t *raw = attributes_read(fd, prefix);
    json_t *text = json_object(), *value;
    const char *name;
    json_object_foreach (raw, name, value)
        json_object_set_new(
            text, name,
            tree_text((struct bytes){json_string_value(value), json_string_length(value)}));
    return text;
}

static void visit_attributes(void *job)
{
    struct file_job *task = job;
    size_t i, having = 0;
    json_t *path;
    task->listing = json_array();
    json_array_foreach (task->paths, i, path) {
        struct error absent;
        AUTO_BUFFER struct buffer plain = {0};
        AUTO_CLOSE int fd = files_resolve(&plain, json_string_value(path), &absent) < 0
                                ? -1
                                : workspace_open(task->workspace, plain.data, O_RDONLY, &absent);
        if (task->given && (attributes_write(fd, task->prefix, task->given) < 0 || fsync(fd) < 0))
            task->failed = error_system(&task->err, "cannot store the metadata of %s", plain.data);
        json_t *found = attributes_as_text(fd, task->prefix);
        json_array_append_new(task->listing, found);
        if ((having += json_object_size(found) > 0) > FILES_MAX_LISTED)
            task->failed = error_usage(&task->err, "too many of those files have metadata");
        if (task->failed)
            return;
    }
}

void files_attributes(struct gateway_session *session, const json_t *paths, const char *prefix,
                      const json_t *given, files_listed *done, void *context)
{
    struct file_job *task = file_job_new(session, NULL, "", context);
    task->listed = done;
    task->paths = json_deep_copy(paths);
    task->given = json_deep_copy(given);
    task->prefix = prefix;
    file_job_run(task, visit_attributes, on_listed);
}

static struct file_job *download_new(struct gateway_session *session, const struct token *token,
                                     const char *path, void *context)
{
    struct file_job *task = file_job_new(session, token, path, context);
    /* Without its profile nobody knows what the session was allowed to give away. */
    if (!task->failed &&
        (!session->resolved || !export_allows(session->resolved->profile, task->path.data))) {
        task->failed = true;
        error_because(&task->err, EACCES, "the profile \"%s\" does not export \"%s\"",
                      session->record.profile, task->path.data);
    }
    return task;
}

static void open_file(void *job)
{
    struct file_job *task = job;
    struct stat status;
    task->fd = workspace_open(task->workspace, task->path.size ? task->path.data : ".", O_RDONLY,
                              &task->err);
    if (task->fd < 0)
        fail(task);
    else if (fstat(task->fd, &status) == 0)
        task->size = (uint64_t)status.st_size;
}

static const struct error *conclude_download(struct file_job *task, uint64_t size)
{
    task->session->tenant->counters.downloaded += size;
    return conclude(task, "download", json_pack("{sI}", "size", (json_int_t)size));
}

static void on_opened(void *job)
{
    AUTO(file_job_free) struct file_job *task = job;
    const struct error *err = conclude_download(task, task->size);
    task->opened(task->context, take_fd(&task->fd), err);
}

void files_open(struct gateway_session *session, const struct token *token, const char *path,
                files_opened *done, void *context)
{
    struct file_job *task = download_new(session, token, path, context);
    task->opened = done;
    file_job_run(task, open_file, on_opened);
}

static void read_file(void *job)
{
    struct file_job *task = job;
    open_file(task);
    if (!task->failed && file_read_fd(task->fd, task->limit, &task->content) < 0 &&
        errno != EFBIG) {
        error_system(&task->err, "cannot read %s", task->path.data);
        fail(task);
    }
}

static void on_read(void *job)
{
    AUTO(file_job_free) struct file_job *task = job;
    struct bytes content = bytes_first(buffer_view(&task->content), task->limit);
    task->read(task->context, content, task->size, conclude_download(task, content.size));
}

void files_read(struct gateway_session *session, const struct token *token, const char *path,
                size_t limit, files_content *done, void *context)
{
    struct file_job *task = download_new(session, token, path, context);
    task->read = done;
    task->limit = limit;
    file_job_run(task, read_file, on_read);
}

static void remove_file(void *job)
{
    struct file_job *task = job;
    if (task->path.size == 0)
        task->failed = error_usage(&task->err, "name a file or folder to remove");
    else if (workspace_remove(task->workspace, task->path.data, &task->err) < 0)
        fail(task);
}

static void on_removed(void *job)
{
    AUTO(file_job_free) struct file_job *task = job;
    uploads_measure_again(task->session);
    usage_refresh(task->session);
    task->removed(task->context, conclude(task, "file_deleted", json_object()));
}

void files_remove(struct gateway_session *session, const struct token *token, const char *path,
                  files_done *done, void *context)
{
    struct file_job *task = file_job_new(session, token, path, context);
    task->removed = done;
    file_job_run(task, remove_file, on_removed);
}
