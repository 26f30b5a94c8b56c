#include "kernelhost/supervisor/file_changes.h"

#include "base/file.h"
#include "base/file_name.h"
#include "base/json_view.h"
#include "kernelhost/profile/plan/resolved_profile.h"

#define MAX_LISTED 200

struct file_changes {
    struct file_index *index;
    uint64_t mark;
};

struct listing {
    struct change {
        const char *path;
        off_t size;
        enum file_change kind;
    } * changes;
    size_t count;
};

struct file_changes *file_changes_begin(struct meter *meter, int workspace)
{
    struct file_index *shared = meter ? meter_files(meter) : NULL;
    struct file_changes *changes = xmalloc(sizeof *changes);
    changes->index =
        shared ? file_index_retain(shared) : file_index_new(fcntl(workspace, F_DUPFD_CLOEXEC, 0));
    changes->mark = file_index_mark(changes->index);
    return changes;
}

void file_changes_free(struct file_changes **variable)
{
    AUTO_FREE struct file_changes *changes = TAKE(*variable);
    if (!changes)
        return;
    file_index_unmark(changes->index);
    file_index_release(&changes->index);
}

static void note(void *context, const char *path, off_t size, enum file_change kind)
{
    struct listing *listing = context;
    if (!path_within(path, PACKAGES_FOLDER))
        *APPEND(listing->changes, listing->count) = (struct change){path, size, kind};
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void file_changes_add(struct buffer *out, const struct file_changes *changes)
{
    static const char *const NAMES[] = {
        [FILE_CREATED] = "created", [FILE_MODIFIED] = "modified", [FILE_DELETED] = "deleted"};
    struct listing listing = {0};
    bool whole = file_index_changes(changes->index, changes->mark, note, &listing);
    AUTO_FREE struct change *all = listing.changes;
    if (all)
        qsort(all, listing.count, sizeof *all, by_path);
    size_t listed = MIN(listing.count, MAX_LISTED);
    buffer_add_text(out, ",\"files\":[");
    for (size_t i = 0; all && i < listed; i++) {
        AUTO_BUFFER struct buffer path = {0};
        file_name_spell(&path, bytes_of(all[i].path));
        buffer_add_text(out, i ? ",{\"path\":" : "{\"path\":");
        scan_quote(out, buffer_view(&path));
        buffer_printf(out, ",\"size\":%lld,\"change\":\"%s\"}", (long long)all[i].size,
                      NAMES[all[i].kind]);
    }
    buffer_printf(out, "],\"files_cut\":%zu", listing.count - listed + !whole);
}
