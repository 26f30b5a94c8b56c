#include "kernelhost/gateway/sessions/files.h"

#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/thread_pool.h"
#include "kernelhost/governance/export.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/state/audit.h"
#include "sandbox/workspace.h"

#define MAX_DEPTH 64

struct entry {
    char *path;
    struct stat status;
};

/* One operation. Its work runs on a thread, and sees neither the session nor the token. */
struct errand {
    struct hosted *session;
    struct token *token;
    int workspace;
    struct buffer path;
    bool failed;
    struct error err;

    int fd;
    uint64_t size;
    size_t limit;
    struct buffer content;
    struct entry *entries;
    size_t count;
    json_t *listing;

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
    if (!utf8_valid(bytes_of(path)) || strlen(path) >= PATH_MAX / 2)
        return error_usage(err, "a path must be UTF-8 and shorter than %d bytes", PATH_MAX / 2);
    size_t depth = 0;
    buffer_add_text(out, "");
    for (struct bytes rest = bytes_of(path), piece; bytes_split(&rest, '/', &piece);) {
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

static struct errand *errand_new(struct hosted *session, const struct token *token,
                                 const char *path, void *context)
{
    struct errand *errand = xmalloc(sizeof *errand);
    *errand = (struct errand){
        .session = hosted_retain(session),
        .token = token_retain((struct token *)token),
        .workspace = -1,
        .fd = -1,
        .context = context,
    };
    if (files_resolve(&errand->path, path, &errand->err) == 0)
        errand->workspace =
            hosted_open(session, SESSION_WORKSPACE, O_RDONLY | O_DIRECTORY, &errand->err);
    errand->failed = errand->workspace < 0;
    return errand;
}

static void errand_free(struct errand **variable)
{
    AUTO_FREE struct errand *errand = TAKE(*variable);
    hosted_release(&errand->session);
    token_release(&errand->token);
    close_fd(&errand->workspace);
    close_fd(&errand->fd);
    buffer_free(&errand->path);
    buffer_free(&errand->content);
    json_decref(errand->listing);
}

static void do_nothing(UNUSED void *job)
{
}

/* Even a refusal goes round by a worker, so that every callback comes from the loop. */
static void errand_run(struct errand *errand, job_step *work, job_step *done)
{
    workers_run(errand->session->gateway->workers, errand->failed ? do_nothing : work, done,
                errand);
}

static void fail(struct errand *errand)
{
    errand->failed = true;
    files_explain(errand->path.data, &errand->err);
}

static const struct error *conclude(struct errand *errand, const char *event, json_t *details)
{
    if (errand->failed) {
        json_decref(details);
        return &errand->err;
    }
    json_object_set_new(details, "path", tree_text(buffer_view(&errand->path)));
    audit_write(errand->session->gateway->audit, event, errand->token, &errand->session->record,
                details);
    hosted_touch(errand->session);
    return NULL;
}

static bool collect(void *context, const char *path, const struct stat *status)
{
    struct errand *errand = context;
    if (errand->path.size == 0 && path_within(path, PACKAGES_FOLDER))
        return true;
    *APPEND(errand->entries, errand->count) = (struct entry){
        xasprintf("%s%s%s", errand->path.data, errand->path.size ? "/" : "", path), *status};
    return errand->count <= FILES_MAX_LISTED;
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
    return json_pack("{so ss sI ss}", "path", tree_text(bytes_of(entry->path)), "type",
                     regular ? "file" : other, "size", (json_int_t)(regular ? status->st_size : 0),
                     "modified", timestamp_of(modified).text);
}

static void list(void *job)
{
    struct errand *errand = job;
    errand->fd =
        workspace_open(errand->workspace, errand->path.data, O_RDONLY | O_DIRECTORY, &errand->err);
    if (errand->fd < 0 || workspace_walk(errand->fd, collect, errand, &errand->err) < 0)
        fail(errand);
    if (errand->count)
        qsort(errand->entries, errand->count, sizeof *errand->entries, by_path);
    json_t *files = json_array();
    for (size_t i = 0; i < errand->count; i++) {
        if (i < FILES_MAX_LISTED)
            json_array_append_new(files, describe(&errand->entries[i]));
        free(errand->entries[i].path);
    }
    free(errand->entries);
    errand->listing =
        json_pack("{so sb}", "files", files, "truncated", errand->count > FILES_MAX_LISTED);
}

static void on_listed(void *job)
{
    AUTO(errand_free) struct errand *errand = job;
    errand->listed(errand->context, errand->listing, errand->failed ? &errand->err : NULL);
}

void files_list(struct hosted *session, const char *folder, files_listed *done, void *context)
{
    struct errand *errand = errand_new(session, NULL, folder, context);
    errand->listed = done;
    errand_run(errand, list, on_listed);
}

static struct errand *download_new(struct hosted *session, const struct token *token,
                                   const char *path, void *context)
{
    struct errand *errand = errand_new(session, token, path, context);
    /* Without its profile nobody knows what the session was allowed to give away. */
    if (!errand->failed &&
        (!session->recipe || !export_allows(session->recipe->profile, errand->path.data))) {
        errand->failed = true;
        error_because(&errand->err, EACCES, "the profile \"%s\" does not export \"%s\"",
                      session->record.profile, errand->path.data);
    }
    return errand;
}

static void open_file(void *job)
{
    struct errand *errand = job;
    struct stat status;
    errand->fd = workspace_open(errand->workspace, errand->path.size ? errand->path.data : ".",
                                O_RDONLY, &errand->err);
    if (errand->fd < 0)
        fail(errand);
    else if (fstat(errand->fd, &status) == 0)
        errand->size = (uint64_t)status.st_size;
}

static const struct error *conclude_download(struct errand *errand, uint64_t size)
{
    errand->session->tenant->tally.downloaded += size;
    return conclude(errand, "download", json_pack("{sI}", "size", (json_int_t)size));
}

static void on_opened(void *job)
{
    AUTO(errand_free) struct errand *errand = job;
    const struct error *err = conclude_download(errand, errand->size);
    errand->opened(errand->context, take_fd(&errand->fd), err);
}

void files_open(struct hosted *session, const struct token *token, const char *path,
                files_opened *done, void *context)
{
    struct errand *errand = download_new(session, token, path, context);
    errand->opened = done;
    errand_run(errand, open_file, on_opened);
}

static void read_file(void *job)
{
    struct errand *errand = job;
    open_file(errand);
    if (!errand->failed && file_read_fd(errand->fd, errand->limit, &errand->content) < 0 &&
        errno != EFBIG) {
        error_system(&errand->err, "cannot read %s", errand->path.data);
        fail(errand);
    }
}

static void on_read(void *job)
{
    AUTO(errand_free) struct errand *errand = job;
    struct bytes content = bytes_first(buffer_view(&errand->content), errand->limit);
    errand->read(errand->context, content, errand->size, conclude_download(errand, content.size));
}

void files_read(struct hosted *session, const struct token *token, const char *path, size_t limit,
                files_content *done, void *context)
{
    struct errand *errand = download_new(session, token, path, context);
    errand->read = done;
    errand->limit = limit;
    errand_run(errand, read_file, on_read);
}

static void remove_file(void *job)
{
    struct errand *errand = job;
    if (errand->path.size == 0)
        errand->failed = error_usage(&errand->err, "name a file or folder to remove");
    else if (workspace_remove(errand->workspace, errand->path.data, &errand->err) < 0)
        fail(errand);
}

static void on_removed(void *job)
{
    AUTO(errand_free) struct errand *errand = job;
    errand->removed(errand->context, conclude(errand, "file_deleted", json_object()));
}

void files_remove(struct hosted *session, const struct token *token, const char *path,
                  files_done *done, void *context)
{
    struct errand *errand = errand_new(session, token, path, context);
    errand->removed = done;
    errand_run(errand, remove_file, on_removed);
}
