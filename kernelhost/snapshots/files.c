#include "kernelhost/snapshots/files.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "kernelhost/snapshots/file_list.h"
#include "sandbox/walk.h"
#include "sandbox/workspace.h"

#define LIST "files"
#define LAST_SEEN ".last-seen" /* a snapshot's name and a NUL, then a list with present stamps */
#define MAX_LIST (128 * MIB)
#define MAX_NAMED 100 /* of the files that were not saved */

struct last_seen {
    struct file_list list;
    int copies; /* the snapshot's folder, or -1 */
};

static void last_seen_free(struct last_seen *seen)
{
    file_list_free(&seen->list);
    close_fd(&seen->copies);
}

/* It is only a cache, so damage to it means more copying. */
static struct last_seen last_seen_read(int store)
{
    struct last_seen seen = {.copies = -1};
    struct error ignored;
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(store, LAST_SEEN, MAX_LIST, &text, &ignored) < 0 || !text.size)
        return seen;
    if (file_list_decode(bytes_after(buffer_view(&text), strlen(text.data) + 1), &seen.list,
                         &ignored) < 0)
        file_list_free(&seen.list);
    seen.copies = openat(store, text.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return seen;
}

static void last_seen_write(int store, const char *name, const struct file_list *list)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s%c", name, 0);
    file_list_encode(&text, list);
    AUTO_CLOSE int fd = openat(store, LAST_SEEN, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_fd(fd, buffer_view(&text)) < 0)
        unlinkat(store, LAST_SEEN, 0);
}

static int read_list(const struct snapshot *snapshot, struct file_list *list, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    return file_read(snapshot->folder, LIST, MAX_LIST, &text, err) < 0
               ? -1
               : file_list_decode(buffer_view(&text), list, err);
}

static int write_list(struct draft *draft, const struct file_list *list, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    file_list_encode(&text, list);
    AUTO_CLOSE int fd =
        draft_charge(draft, text.size, err) < 0 ? -1 : draft_create(draft, LIST, err);
    if (fd < 0)
        return -1;
    json_object_set_new(draft->manifest, "files", json_true());
    return file_write_fd(fd, buffer_view(&text)) < 0
               ? error_system(err, "cannot write the snapshot")
               : 0;
}

/* Saving */

struct saving {
    struct draft *draft;
    struct last_seen seen;
    struct file_list list;
    json_t *first_path; /* by inode, for files with several */
    size_t unsaved, text_size;
};

static void leave_out(struct saving *saving, struct file_entry *entry, const char *reason)
{
    entry->kind = ENTRY_UNSAVED;
    bool is_rest = saving->unsaved == MAX_NAMED;
    if (saving->unsaved++ <= MAX_NAMED)
        json_array_append_new(
            json_object_get(saving->draft->manifest, "not_saved"),
            json_pack(
                "{so ss ss}", "name",
                tree_text(bytes_first(bytes_of(is_rest ? "further files" : entry->path), KIB)),
                "type", PROBLEM_FILE, "reason", is_rest ? "there are too many to name" : reason));
}

/*
 * Sees to it that any later write changes the file's times. Those come from a clock that ticks only
 * every few milliseconds, and a write through a mapping sets them only if it finds its page clean.
 */
static void arm_times(int file, const struct stat *status)
{
    struct timespec now, tick;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    if (status->st_ctim.tv_sec > now.tv_sec ||
        (status->st_ctim.tv_sec == now.tv_sec && status->st_ctim.tv_nsec >= now.tv_nsec))
        nanosleep(&tick, NULL);
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int save_file(struct saving *saving, const struct walk *walk, struct file_entry *entry,
                     struct error *err)
{
    AUTO_FREE char *inode = xasprintf("%ju", (uintmax_t)entry->inode);
    const json_t *first = json_object_get(saving->first_path, inode);
    if (first) {
        entry->kind = ENTRY_HARD_LINK;
        entry->content = xstrdup(json_string_value(first));
        return 0;
    }
    const struct file_entry *before = file_list_find(&saving->seen.list, entry->path);
    if (file_entry_is_unchanged(before, &walk->status) &&
        draft_borrow(saving->draft, saving->seen.copies, before->content, err) == 0) {
        entry->content = xstrdup(before->content);
    } else {
        AUTO_CLOSE int file = workspace_open(walk->folder, walk->name, O_RDONLY, err);
        if (file < 0) {
            leave_out(saving, entry, "it cannot be read");
            return 0;
        }
        arm_times(file, &walk->status);
        entry->content = xstrdup(uuid_new().text);
        if (draft_copy(saving->draft, file, entry->content, err) < 0)
            return -1;
    }
    if (walk->status.st_nlink > 1)
        json_object_set_new(saving->first_path, inode, json_string_nocheck(entry->path));
    return 0;
}

static int save_entry(struct saving *saving, struct walk *walk, enum walk_step step,
                      struct error *err)
{
    struct file_entry *entry = APPEND(saving->list.entries, saving->list.count);
    *entry = (struct file_entry){.kind = ENTRY_FILE, .path = xstrdup(walk->path.data)};
    file_entry_stamp(entry, &walk->status);
    char target[PATH_MAX];
    ssize_t size;
    if (step == WALK_TOO_DEEP || walk->path.size >= PATH_MAX) {
        walk->descend = false;
        leave_out(saving, entry, "it is nested too deeply");
    } else if (S_ISDIR(walk->status.st_mode)) {
        entry->kind = ENTRY_FOLDER;
    } else if (S_ISREG(walk->status.st_mode)) {
        return save_file(saving, walk, entry, err);
    } else if ((size = readlinkat(walk->folder, walk->name, target, sizeof target)) > 0) {
        entry->kind = ENTRY_SYMLINK;
        entry->content = xstrndup(target, (size_t)size);
    } else {
        leave_out(saving, entry, "it is a pipe or a socket");
    }
    return 0;
}

static int save_all(struct saving *saving, int workspace, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    if (walk_start(&walk, workspace, ".", WALK_UNLOCK) < 0)
        return error_system(err, "cannot list the workspace");
    for (enum walk_step step; (step = walk_next(&walk));) {
        if (step == WALK_LEFT)
            continue;
        if (store_check(saving->draft->store, err) < 0 || save_entry(saving, &walk, step, err) < 0)
            return -1;
        const struct file_entry *last = &saving->list.entries[saving->list.count - 1];
        saving->text_size += walk.path.size + bytes_of(last->content).size;
        if (saving->list.count > FILE_LIST_MAX || saving->text_size > MAX_LIST / 2)
            return error_set(err, "the workspace has too many files; the limit is %d",
                             FILE_LIST_MAX);
    }
    file_list_sort(&saving->list);
    return write_list(saving->draft, &saving->list, err);
}

int snapshot_save_files(struct draft *draft, const char *name, int workspace, struct error *err)
{
    struct saving saving = {draft, last_seen_read(draft->store->folder), {0}, json_object()};
    int result = save_all(&saving, workspace, err);
    if (result == 0)
        last_seen_write(draft->store->folder, name, &saving.list);
    last_seen_free(&saving.seen);
    file_list_free(&saving.list);
    json_decref(saving.first_path);
    return result;
}

int snapshot_borrow_files(struct draft *draft, const struct snapshot *snapshot, struct error *err)
{
    AUTO_FILE_LIST struct file_list list = {0};
    if (read_list(snapshot, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++)
        if (list.entries[i].kind == ENTRY_FILE &&
            draft_borrow(draft, snapshot->folder, list.entries[i].content, err) < 0)
            return -1;
    return write_list(draft, &list, err);
}

/* Restoring */

static bool may_stay(const struct file_entry *wanted, const struct file_entry *seen,
                     const struct stat *status)
{
    if (wanted && wanted->kind == ENTRY_FILE)
        return file_entry_is_unchanged(seen, status) && same(seen->content, wanted->content);
    return wanted && (wanted->kind == ENTRY_UNSAVED ||
                      (wanted->kind == ENTRY_FOLDER && S_ISDIR(status->st_mode)));
}

static int remove_others(const struct store *store, const struct file_list *list, int workspace,
                         struct error *err)
{
    AUTO(last_seen_free) struct last_seen seen = last_seen_read(store->folder);
    AUTO(walk_end) struct walk walk = {0};
    folder_unlock(workspace);
    if (walk_start(&walk, workspace, ".", 0) < 0)
        return error_system(err, "cannot list the workspace");
    for (enum walk_step step; (step = walk_next(&walk));) {
        if (step == WALK_LEFT)
            continue;
        const struct file_entry *wanted = file_list_find(list, walk.path.data);
        bool stays = may_stay(wanted, file_list_find(&seen.list, walk.path.data), &walk.status);
        walk.descend &= stays && wanted->kind == ENTRY_FOLDER;
        if (walk.descend) {
            AUTO_CLOSE int folder = open_beneath(walk.folder, walk.name, O_PATH | O_DIRECTORY, 0);
            folder_unlock(folder);
        } else if (!stays && workspace_remove(walk.folder, walk.name, err) < 0) {
            return -1;
        }
    }
    return 0;
}

static int set_mode_and_time(int fd, const struct file_entry *entry)
{
    const struct timespec times[] = {entry->modified, entry->modified};
    return fchmod(fd, entry->mode & ACCESSPERMS) < 0 ? -1 : futimens(fd, times);
}

static int open_parent(int workspace, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return open_beneath(workspace, parent, O_PATH | O_DIRECTORY, 0);
}

struct restoring {
    const struct store *store;
    int copies, workspace;
};

/* What is still there after remove_others is right. */
static int make_entry(const struct restoring *from, const struct file_entry *entry, int parent,
                      struct error *err)
{
    const char *name = path_name(entry->path);
    if (entry->kind == ENTRY_FOLDER)
        return mkdirat(parent, name, 0700) < 0 && errno != EEXIST
                   ? error_system(err, "it cannot be made")
                   : 0;
    if (entry->kind == ENTRY_SYMLINK)
        return symlinkat(entry->content, parent, name) < 0 ? error_system(err, "it cannot be made")
                                                           : 0;
    if (entry->kind != ENTRY_FILE)
        return 0;
    AUTO_CLOSE int file = open_beneath(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return errno == EEXIST ? 0 : error_system(err, "it cannot be made");
    AUTO_CLOSE int copy = open_beneath(from->copies, entry->content, O_RDONLY, 0);
    if (copy < 0)
        return error_system(err, "its copy is missing");
    if (store_copy(from->store, NULL, copy, file, err) < 0)
        return -1;
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE); /* so that `finish` waits for all at once */
    return set_mode_and_time(file, entry) < 0 ? error_system(err, "it cannot be made") : 0;
}

static int make_hard_link(const struct restoring *from, const struct file_entry *entry, int parent,
                          struct error *err)
{
    if (entry->kind != ENTRY_HARD_LINK)
        return 0;
    AUTO_CLOSE int other = open_parent(from->workspace, entry->content);
    return linkat(other, path_name(entry->content), parent, path_name(entry->path), 0) < 0
               ? error_system(err, "it cannot be made")
               : 0;
}

static int make_all(const struct restoring *from, const struct file_list *list,
                    __typeof__(make_entry) *make, struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct file_entry *entry = &list->entries[i];
        AUTO_CLOSE int parent = open_parent(from->workspace, entry->path);
        if (store_check(from->store, err) < 0 || make(from, entry, parent, err) < 0)
            return error_wrap(err, "cannot put back %s", entry->path);
    }
    return 0;
}

/* Syncs what has changed since `began`. Innermost first, since a folder's mode may close it. */
static int finish(struct file_list *list, int workspace, time_t began, struct error *err)
{
    for (size_t i = list->count; i-- > 0;) {
        struct file_entry *entry = &list->entries[i];
        bool is_folder = entry->kind == ENTRY_FOLDER;
        AUTO_CLOSE int fd =
            open_beneath(workspace, entry->path, is_folder ? O_RDONLY | O_DIRECTORY : O_PATH, 0);
        struct stat status;
        if (fstat(fd, &status) < 0)
            continue;
        if (is_folder)
            set_mode_and_time(fd, entry);
        else
            file_entry_stamp(entry, &status);
        if (status.st_ctim.tv_sec < began || !(is_folder || entry->kind == ENTRY_FILE))
            continue;
        AUTO_CLOSE int file =
            is_folder ? -1 : workspace_open(workspace, entry->path, O_RDONLY, err);
        if ((is_folder || file >= 0) && fsync(is_folder ? fd : file) < 0)
            return error_system(err, "cannot put back %s", entry->path);
    }
    AUTO_CLOSE int top = openat(workspace, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(top) < 0 ? error_system(err, "cannot put back the files") : 0;
}

int snapshot_restore_files(const struct store *store, const struct snapshot *snapshot,
                           const char *name, int workspace, struct error *err)
{
    AUTO_FILE_LIST struct file_list list = {0};
    const struct restoring from = {store, snapshot->folder, workspace};
    time_t began = time(NULL);
    if (read_list(snapshot, &list, err) < 0 || remove_others(store, &list, workspace, err) < 0 ||
        make_all(&from, &list, make_entry, err) < 0 ||
        make_all(&from, &list, make_hard_link, err) < 0 || finish(&list, workspace, began, err) < 0)
        return -1;
    if (name)
        last_seen_write(store->folder, name, &list);
    return 0;
}
