#include "kernelhost/supervisor/file_changes.h"

#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/profile/plan/resolved_profile.h"
#include "sandbox/workspace.h"

#define MAX_LISTED 200
#define MAX_SNAPSHOT (64 * MIB)

struct entry {
    char *path;
    off_t size;
    ino_t inode;
    struct timespec changed; /* not mtime, which code can set */
};

struct snapshot {
    struct entry *entries;
    size_t count;
    size_t memory;
};

static bool note(void *context, const char *path, const struct stat *status)
{
    struct snapshot *snapshot = context;
    if (S_ISREG(status->st_mode) && !path_within(path, PACKAGES_FOLDER)) {
        *APPEND(snapshot->entries, snapshot->count) =
            (struct entry){xstrdup(path), status->st_size, status->st_ino, status->st_ctim};
        snapshot->memory += sizeof(struct entry) + strlen(path);
    }
    return snapshot->memory <= MAX_SNAPSHOT;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

struct snapshot *snapshot_take(int workspace)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    struct error unreadable; /* what cannot be seen cannot be downloaded either */
    workspace_walk(workspace, note, snapshot, &unreadable);
    if (snapshot->count)
        qsort(snapshot->entries, snapshot->count, sizeof *snapshot->entries, by_path);
    return snapshot;
}

void snapshot_free(struct snapshot **variable)
{
    AUTO_FREE struct snapshot *snapshot = TAKE(*variable);
    if (!snapshot)
        return;
    for (size_t i = 0; i < snapshot->count; i++)
        free(snapshot->entries[i].path);
    free(snapshot->entries);
}

static bool differs(const struct entry *a, const struct entry *b)
{
    return a->size != b->size || a->inode != b->inode || a->changed.tv_sec != b->changed.tv_sec ||
           a->changed.tv_nsec != b->changed.tv_nsec;
}

static void add_change(struct buffer *out, size_t *count, const char *path, off_t size,
                       const char *change)
{
    if (++*count > MAX_LISTED)
        return;
    buffer_add_text(out, *count > 1 ? ",{\"path\":" : "{\"path\":");
    scan_quote(out, bytes_of(path));
    buffer_printf(out, ",\"size\":%lld,\"change\":\"%s\"}", (long long)size, change);
}

void snapshot_add_changes(struct buffer *out, const struct snapshot *before, int workspace)
{
    AUTO(snapshot_free) struct snapshot *after = snapshot_take(workspace);
    size_t i = 0, j = 0, count = 0;
    buffer_add_text(out, ",\"files\":[");
    while (i < before->count || j < after->count) {
        int order = i == before->count  ? 1
                    : j == after->count ? -1
                                        : by_path(&before->entries[i], &after->entries[j]);
        if (order < 0)
            add_change(out, &count, before->entries[i].path, 0, "deleted");
        else if (order > 0 || differs(&before->entries[i], &after->entries[j]))
            add_change(out, &count, after->entries[j].path, after->entries[j].size,
                       order ? "created" : "modified");
        i += order <= 0;
        j += order >= 0;
    }
    size_t unseen = before->memory > MAX_SNAPSHOT || after->memory > MAX_SNAPSHOT;
    buffer_printf(out, "],\"files_cut\":%zu", count - MIN(count, MAX_LISTED) + unseen);
}
