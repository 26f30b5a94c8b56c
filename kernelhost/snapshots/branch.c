#include "kernelhost/snapshots/branch.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/snapshots/files.h"
#include "kernelhost/snapshots/image.h"

static int inherit_history(const struct branch *branch, const struct snapshot *snapshot,
                           struct error *err)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    AUTO_CLOSE int earlier = openat(branch->source.folder, STORE_ANCESTRY, flags);
    AUTO_STRINGS struct strings names = {0};
    if ((earlier >= 0 && file_list(earlier, ".", &names, err) < 0) ||
        file_make_folders(branch->store.folder, STORE_ANCESTRY, 0700, err) < 0)
        return -1;
    AUTO_CLOSE int ours = openat(branch->store.folder, STORE_ANCESTRY, flags);
    for (size_t i = 0; i < names.count; i++)
        if (linkat(earlier, names.items[i], ours, names.items[i], 0) < 0)
            return error_system(err, "cannot keep the branch's history");

    json_int_t size = json_integer_value(json_object_get(snapshot->manifest, "journal"));
    AUTO_FREE char *journal = xasprintf("%zu", names.count / 2);
    AUTO_FREE char *about = xasprintf("%s.json", journal);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, branch->ancestor);
    AUTO_CLOSE int copy = openat(ours, journal, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (store_copy(&branch->store, NULL, branch->source_journal, copy, err) < 0)
        return -1;
    if (ftruncate(copy, size) < 0 || fsync(copy) < 0)
        return error_system(err, "cannot keep the branch's history");
    return file_replace(ours, about, buffer_view(&text), 0600, err);
}

static int keep_whole(const struct branch *branch, const struct snapshot *snapshot,
                      struct error *err)
{
    AUTO_DRAFT struct draft draft = {0};
    if (draft_begin(&draft, &branch->store, err) < 0 || image_borrow(&draft, snapshot, err) < 0 ||
        (snapshot_has_files(snapshot) && snapshot_borrow_files(&draft, snapshot, err) < 0))
        return -1;
    json_object_set(draft.manifest, "not_saved", json_object_get(snapshot->manifest, "not_saved"));
    if (draft_commit(&draft, branch->keep_as, err) < 0)
        return -1;
    return file_replace(branch->store.folder, STORE_RESTORING, bytes_of(branch->keep_as), 0600,
                        err);
}

static int fill(const struct branch *branch, struct error *err)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    if (snapshot_open(branch->source.folder, branch->snapshot, &snapshot, err) < 0 ||
        (branch->source_journal >= 0 && inherit_history(branch, &snapshot, err) < 0))
        return -1;
    if (branch->keep_as)
        return keep_whole(branch, &snapshot, err);
    if (snapshot_has_files(&snapshot) &&
        snapshot_restore_files(&branch->store, &snapshot, NULL, branch->workspace, err) < 0)
        return -1;
    return image_copy(&branch->store, &snapshot, SNAPSHOT_CURRENT, err);
}

int branch_fill(struct branch *branch, struct error *err)
{
    int result = store_lock(&branch->source, err) < 0 || store_lock(&branch->store, err) < 0
                     ? -1
                     : fill(branch, err);
    store_unlock(&branch->store);
    store_unlock(&branch->source);
    return result;
}
