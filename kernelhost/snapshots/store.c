#include "kernelhost/snapshots/store.h"

#include <ctype.h>
#include <dirent.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error_cause.h"
#include "base/file.h"
#include "base/file_attributes.h"
#include "base/random.h"
#include "base/units.h"

#define DRAFT ".draft"
#define LOCK ".lock"

#define MAX_NAME 64
#define MAX_MANIFEST (2 * MIB)
#define COPY_STEP (8 * MIB)
#define LOCK_RETRY_US 2000
#define BLOCK 512 /* the unit of st_blocks */

bool snapshot_name_valid(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (size && name[size] && strchr("._:-", name[size])))
        size++;
    return size && size <= MAX_NAME && !name[size];
}

int store_check(const struct store *store, struct error *err)
{
    if (!store->cancelled || !*store->cancelled)
        return 0;
    errno = ECANCELED;
    return error_system(err, "it was not finished");
}

/* The file is write-only, so a jail cannot open it through its read-only mount and hold the lock.
 */
int store_lock(struct store *store, struct error *err)
{
    AUTO_CLOSE int lock = openat(store->folder, LOCK, O_WRONLY | O_CREAT | O_CLOEXEC, 0200);
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            close_fd(&lock);
        else if (store_check(store, err) < 0)
            return -1;
        usleep(LOCK_RETRY_US);
    }
    store->lock = take_fd(&lock);
    return store->lock < 0 ? error_system(err, "cannot lock the folder of snapshots") : 0;
}

void store_unlock(struct store *store)
{
    if (store->lock > 0)
        close_fd(&store->lock);
}

static int open_folder(int store, const char *name)
{
    return openat(store, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int no_such(const char *name, struct error *err)
{
    return error_because(err, ENOENT, "there is no snapshot \"%s\"", name);
}

int snapshot_open(int store, const char *name, struct snapshot *snapshot, struct error *err)
{
    *snapshot = (struct snapshot){.folder = open_folder(store, name)};
    if (snapshot->folder < 0)
        return errno == ENOENT ? no_such(name, err)
                               : error_system(err, "cannot open snapshot \"%s\"", name);
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(snapshot->folder, SNAPSHOT_MANIFEST, MAX_MANIFEST, &text, err) == 0)
        snapshot->manifest = tree_parse(buffer_view(&text), err);
    json_int_t version = json_integer_value(json_object_get(snapshot->manifest, "version"));
    if (version == SNAPSHOT_VERSION)
        return 0;
    return error_set(err, "snapshot \"%s\" %s", name,
                     version > SNAPSHOT_VERSION ? "was made by a newer kernelhost" : "is damaged");
}

void snapshot_close(struct snapshot *snapshot)
{
    if (snapshot->folder > 0)
        close_fd(&snapshot->folder);
    json_decref(TAKE(snapshot->manifest));
}

json_t *snapshot_describe(const char *name, const json_t *manifest)
{
    return json_pack(
        "{ss sO? sO? sO?}", "id", name, "created", json_object_get(manifest, "created"), "size",
        json_object_get(manifest, "size"), "not_saved", json_object_get(manifest, "not_saved"));
}

static int by_age(const void *a, const void *b)
{
    return strcmp(tree_string(*(json_t *const *)a, "created", ""),
                  tree_string(*(json_t *const *)b, "created", ""));
}

json_t *store_list(int store, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (file_list(store, ".", &names, err) < 0)
        return NULL;
    AUTO_FREE json_t **found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_SNAPSHOT struct snapshot snapshot = {0};
        struct error why;
        if (!snapshot_name_valid(name))
            continue;
        if (snapshot_open(store, name, &snapshot, &why) == 0)
            *APPEND(found, count) = snapshot_describe(name, snapshot.manifest);
        else if (why.number != ENOENT)
            *APPEND(found, count) = json_pack("{ss ss}", "id", name, "error", why.text);
    }
    json_t *list = json_array();
    if (count)
        qsort(found, count, sizeof *found, by_age);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, found[i]);
    return list;
}

char *store_newest(int store)
{
    struct error ignored;
    AUTO_STRINGS struct strings names = {0};
    file_list(store, ".", &names, &ignored);
    const char *newest = NULL;
    double latest = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = xasprintf("%s/" SNAPSHOT_MANIFEST, names.items[i]);
        struct stat status;
        if (same(names.items[i], DRAFT) || fstatat(store, path, &status, 0) < 0)
            continue;
        double written = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
        if (written >= latest) {
            latest = written;
            newest = names.items[i];
        }
    }
    return newest ? xstrdup(newest) : NULL;
}

/* Adds up the files of one folder, less those whose random name is in `seen`, which may be NULL. */
static uint64_t folder_size(int parent, const char *name, json_t *seen)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t size = (uint64_t)status.st_blocks * BLOCK;
    AUTO_CLOSE int fd = open_folder(parent, name);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return size;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (*entry->d_name == '.' || json_object_get(seen, entry->d_name) ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        size += (uint64_t)status.st_blocks * BLOCK;
        if (seen && uuid_valid(entry->d_name))
            json_object_set_new(seen, entry->d_name, json_true());
    }
    closedir(folder);
    return size;
}

uint64_t store_size(int store)
{
    struct error ignored;
    AUTO_STRINGS struct strings names = {0};
    AUTO_JSON json_t *seen = json_object();
    uint64_t size = 0;
    file_list(store, ".", &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        size += folder_size(store, names.items[i], seen);
    return size;
}

/*
 * A jail could keep each deleted file open, and so fill the disk outside every quota. A file is
 * therefore emptied when its last link goes. What an engine rightly uses has one in STORE_MAPPED.
 */
static void erase(const struct store *store, const char *name)
{
    struct error ignored;
    AUTO_CLOSE int folder = open_folder(store->folder, name);
    AUTO_STRINGS struct strings names = {0};
    if (folder < 0 || file_list(folder, ".", &names, &ignored) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int file = openat(folder, names.items[i], O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        struct stat status;
        if (unlinkat(folder, names.items[i], 0) == 0 && !store->personal &&
            fstat(file, &status) == 0 && status.st_nlink == 0)
            (void)!ftruncate(file, 0);
    }
    unlinkat(store->folder, name, AT_REMOVEDIR);
}

int store_remove(const struct store *store, const char *name, struct error *err)
{
    if (!file_exists(store->folder, name))
        return no_such(name, err);
    erase(store, DRAFT);
    if (renameat(store->folder, name, store->folder, DRAFT) < 0 || fsync(store->folder) < 0)
        return error_system(err, "cannot delete snapshot \"%s\"", name);
    erase(store, DRAFT);
    return 0;
}

int draft_begin(struct draft *draft, const struct store *store, struct error *err)
{
    erase(store, DRAFT);
    uint64_t used = store->quota ? store_size(store->folder) : 0;
    *draft = (struct draft){
        .store = store,
        .folder = mkdirat(store->folder, DRAFT, 0755) < 0 ? -1 : open_folder(store->folder, DRAFT),
        .room = store->quota ? store->quota - MIN(used, store->quota) : UINT64_MAX,
        .manifest = json_pack("{si sb s[]}", "version", SNAPSHOT_VERSION, "files", 0, "not_saved"),
    };
    return draft->folder < 0 || fchmod(draft->folder, 0755) < 0
               ? error_system(err, "cannot start a snapshot")
               : 0;
}

void draft_end(struct draft *draft)
{
    if (!draft->store)
        return;
    close_fd(&draft->folder);
    json_decref(TAKE(draft->manifest));
    erase(TAKE(draft->store), DRAFT);
}

int draft_charge(struct draft *draft, uint64_t size, struct error *err)
{
    if (size <= draft->room) {
        draft->room -= size;
        return store_check(draft->store, err);
    }
    return error_because(
        err, EDQUOT,
        "it does not fit in the %s that this session has for snapshots; delete one, or "
        "raise --snapshot-disk",
        size_text(draft->store->quota).text);
}

int draft_create(struct draft *draft, const char *name, struct error *err)
{
    if (draft_charge(draft, 4 * KIB, err) < 0) /* its last block */
        return -1;
    AUTO_CLOSE int fd = openat(draft->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 || fchmod(fd, 0644) < 0 ? error_system(err, "cannot write the snapshot")
                                          : take_fd(&fd);
}

int store_copy(const struct store *store, struct draft *draft, int source, int target,
               struct error *err)
{
    struct stat status;
    AUTO_JSON json_t *attributes = attributes_read(source, ATTRIBUTES_OF_USERS);
    if (fstat(source, &status) < 0 ||
        (attributes_write(target, ATTRIBUTES_OF_USERS, attributes) < 0 && errno != ENOTSUP))
        return error_system(err, "cannot copy a file");
    if (ioctl(target, FICLONE, source) == 0)
        return draft ? draft_charge(draft, (uint64_t)status.st_blocks * BLOCK, err) : 0;
    for (off_t at = 0; (at = lseek(source, at, SEEK_DATA)) >= 0 && at < status.st_size;) {
        size_t size = MIN((size_t)MAX(lseek(source, at, SEEK_HOLE) - at, 1), COPY_STEP);
        if ((draft ? draft_charge(draft, size, err) : store_check(store, err)) < 0)
            return -1;
        ssize_t sent = lseek(target, at, SEEK_SET) < 0 ? -1 : sendfile(target, source, &at, size);
        if (sent < 0)
            return error_system(err, "cannot copy a file");
        if (sent == 0)
            break;
    }
    return ftruncate(target, status.st_size) < 0 ? error_system(err, "cannot copy a file") : 0;
}

int draft_copy(struct draft *draft, int source, const char *name, struct error *err)
{
    AUTO_CLOSE int target = draft_create(draft, name, err);
    if (target < 0 || store_copy(draft->store, draft, source, target, err) < 0)
        return -1;
    sync_file_range(target, 0, 0,
                    SYNC_FILE_RANGE_WRITE); /* so that the commit waits for all at once */
    return 0;
}

int draft_borrow(struct draft *draft, int folder, const char *name, struct error *err)
{
    if (linkat(folder, name, draft->folder, name, 0) == 0 || errno == EEXIST)
        return 0;
    AUTO_CLOSE int source = errno == EMLINK ? openat(folder, name, O_RDONLY | O_CLOEXEC) : -1;
    if (source < 0)
        return error_system(err, "cannot use a part of an earlier snapshot");
    return draft_copy(draft, source, name, err);
}

/* A file with another link was synced when it was new. */
static int sync_all(int folder, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (file_list(folder, ".", &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(folder, names.items[i], &status, 0) == 0 && status.st_nlink > 1)
            continue;
        AUTO_CLOSE int file = openat(folder, names.items[i], O_RDONLY | O_CLOEXEC);
        if (file < 0 || fsync(file) < 0)
            return error_system(err, "cannot write the snapshot");
    }
    return fsync(folder) < 0 ? error_system(err, "cannot write the snapshot") : 0;
}

int draft_commit(struct draft *draft, const char *name, struct error *err)
{
    int store = draft->store->folder;
    json_object_update_new(draft->manifest,
                           json_pack("{ss sI}", "created", timestamp_of(clock_wall()).text, "size",
                                     (json_int_t)folder_size(store, DRAFT, NULL)));
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, draft->manifest);
    AUTO_CLOSE int file = draft_create(draft, SNAPSHOT_MANIFEST, err);
    if (file < 0)
        return -1;
    if (file_write_fd(file, buffer_view(&text)) < 0)
        return error_system(err, "cannot write the snapshot");
    if (sync_all(draft->folder, err) < 0 || store_check(draft->store, err) < 0)
        return -1;
    /* After an exchange the earlier snapshot is the draft, which draft_end removes. */
    unsigned how = file_exists(store, name) ? RENAME_EXCHANGE : 0;
    if (renameat2(store, DRAFT, store, name, how) < 0 || fsync(store) < 0)
        return error_system(err, "cannot write the snapshot");
    return 0;
}
