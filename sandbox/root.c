#include "sandbox/root.h"

#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "sandbox/landlock.h"
#include "sandbox/linux.h"
#include "sandbox/quota_views.h"
#include "sandbox/walk.h"

/* Where the new root is put together. Any folder would do: the sources are all cloned by now. */
#define STAGE "/dev"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define BYTES_PER_INODE (16 * KIB)
#define UNMOUNT_LAZILY 2  /* MNT_DETACH */
#define QUICK_SEARCH 2000 /* entries */
#define LEAST_INODES 1024
#define MOST_INODES (1024 * KIB)

static const char *const PROC_READ_ONLY[] = {"sys", "sysrq-trigger", "irq", "bus"};

static int configure(int context, const char *key, const char *value)
{
    int command = key ? FSCONFIG_SET_STRING : FSCONFIG_CMD_CREATE;
    return (int)syscall(SYS_fsconfig, context, command, key, value, 0);
}

/* `options` are as mount(8) takes them. */
static int new_filesystem(const char *type, const char *options, unsigned flags)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0 || configure(context, "source", type) < 0)
        return -1;
    for (struct bytes rest = bytes_of(options), option; bytes_split(&rest, ',', &option);) {
        AUTO_FREE char *key = bytes_dup(option);
        char *value = key;
        strsep(&value, "=");
        if (configure(context, key, value) < 0)
            return -1;
    }
    if (configure(context, NULL, NULL) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, flags);
}

static int make_read_only(int mount)
{
    return linux_change_mount(mount, 0, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY});
}

/* An inode costs memory that `size` does not count, so inodes have a cap of their own. */
static int stage_tmpfs(uint64_t size)
{
    uint64_t inodes =
        size ? MIN(MAX(size / BYTES_PER_INODE, LEAST_INODES), MOST_INODES) : MOST_INODES;
    AUTO_FREE char *bytes = size ? xasprintf("%" PRIu64, size) : xstrdup("50%");
    AUTO_FREE char *options = xasprintf("mode=755,size=%s,nr_inodes=%" PRIu64, bytes, inodes);
    AUTO_CLOSE int tmpfs = new_filesystem("tmpfs", options, INERT);
    return tmpfs < 0 || linux_attach_mount(tmpfs, AT_FDCWD, STAGE) < 0 ? -1 : take_fd(&tmpfs);
}

static bool same_filesystem(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev;
}

static bool is_ours(const struct root *root, int folder)
{
    return same_filesystem(folder, root->top) || same_filesystem(folder, root->scratch);
}

enum place_flag {
    PLACE_FOLLOW = 1 << 0, /* links */
    PLACE_IN_HOME = 1 << 1,
};

/*
 * Opens a path in the new root. What is missing is made, as a `type` of S_IFDIR or S_IFREG, but
 * only in the jail's own new filesystems and its home: never in another folder of the host's.
 */
static int open_place(const struct root *root, const char *path, mode_t type, unsigned flags)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve =
            RESOLVE_IN_ROOT | (flags & PLACE_FOLLOW ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS),
    };
    int place = (int)syscall(SYS_openat2, root->top, path, &how, sizeof how);
    if (place >= 0 || errno != ENOENT)
        return place;
    AUTO_FREE char *folder = path_parent(path);
    AUTO_CLOSE int parent = open_place(root, folder, S_IFDIR, flags);
    if (parent < 0)
        return -1;
    if (!(flags & PLACE_IN_HOME) && !is_ours(root, parent)) {
        errno = ENOENT;
        return -1;
    }
    const char *name = path_name(path);
    int made =
        type == S_IFDIR ? mkdirat(parent, name, 0755) : mknodat(parent, name, type | 0644, 0);

    /* Two sessions may share a home, and start together. */
    return made < 0 && errno != EEXIST ? -1 : open_beneath(parent, name, O_PATH, 0);
}

static int create_entry(const struct root *root, const struct operation *operation)
{
    AUTO_FREE char *folder = path_parent(operation->target);
    AUTO_CLOSE int parent = open_place(root, folder, S_IFDIR, 0);
    const char *name = path_name(operation->target);
    if (parent < 0)
        return -1;

    /* A plan that mounts one of the system's folders brings that folder's own entries. */
    if (!is_ours(root, parent))
        return faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW);
    if (operation->kind == OPERATION_LINK)
        return symlinkat(operation->content.data, parent, name);
    AUTO_CLOSE int fd = open_beneath(parent, name, O_WRONLY | O_CREAT | O_TRUNC, operation->mode);
    return fd < 0 ? -1 : file_write_fd(fd, operation->content);
}

static int new_cover(struct root *root, const struct operation *operation)
{
    const char *name = path_name(operation->target);
    AUTO_CLOSE int file = open_beneath(root->covers, name, O_WRONLY | O_CREAT, operation->mode);
    if (file < 0 || file_write_fd(file, operation->content) < 0)
        return -1;
    if (same(operation->target, MEMINFO_PATH))
        root->meminfo = take_fd(&file);
    AUTO_CLOSE int cover = linux_clone_mount(root->covers, name);
    return cover < 0 || make_read_only(cover) < 0 ? -1 : take_fd(&cover);
}

/* A user namespace gets a new /proc only with the same handling of access times as the old. */
static unsigned host_proc_atime(void)
{
    struct statvfs proc = {.f_flag = ST_RELATIME};
    statvfs("/proc", &proc);
    unsigned files = proc.f_flag & ST_NOATIME    ? MOUNT_ATTR_NOATIME
                     : proc.f_flag & ST_RELATIME ? MOUNT_ATTR_RELATIME
                                                 : MOUNT_ATTR_STRICTATIME;
    return files | (proc.f_flag & ST_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0);
}

static int open_tree_for(struct root *root, const struct operation *operation)
{
    char name[32];
    switch (operation->kind) {
    case OPERATION_SCRATCH:
        snprintf(name, sizeof name, "%zu", operation->order);
        if (mkdirat(root->scratch, name, operation->mode) < 0)
            return -1;
        return linux_clone_mount(root->scratch, name);
    case OPERATION_COVER:
        return new_cover(root, operation);
    case OPERATION_PROC:
        return new_filesystem("proc", "", INERT | MOUNT_ATTR_NOEXEC | host_proc_atime());
    case OPERATION_TERMINALS:
        return new_filesystem("devpts", "mode=600,ptmxmode=666,max=32",
                              MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    default:
        return fcntl(operation->tree, F_DUPFD_CLOEXEC, 0);
    }
}

static int protect_proc(int proc)
{
    for (size_t i = 0; i < COUNT_OF(PROC_READ_ONLY); i++) {
        AUTO_CLOSE int tree = linux_clone_mount(proc, PROC_READ_ONLY[i]);
        if (tree < 0 && errno == ENOENT)
            continue;
        if (tree < 0 || make_read_only(tree) < 0 ||
            linux_attach_mount(tree, proc, PROC_READ_ONLY[i]) < 0)
            return -1;
    }
    return 0;
}

/* Fails at a socket or FIFO, or after `budget` entries. */
static int search_for_special_files(int tree, size_t budget, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    if (walk_start(&walk, tree, ".", WALK_CROSS_MOUNTS) < 0)
        return error_system(err, "cannot list it");
    for (enum walk_step step; (step = walk_next(&walk));) {
        if (step == WALK_TOO_DEEP || !budget--)
            return error_usage(err, "it is too large or deep to search for sockets and FIFOs");
        if (step == WALK_ENTRY && (S_ISSOCK(walk.status.st_mode) || S_ISFIFO(walk.status.st_mode)))
            return error_usage(err,
                               "%s in it is a socket or a FIFO, which this machine cannot close to "
                               "the jail; move it away",
                               walk.path.data);
    }
    return 0;
}

/*
 * A read-only mount does not stop connect() or a write to a FIFO. An overlay does, because its
 * inodes are not the ones that the host's end is bound to. But it hides the mounts beneath it and
 * can go on showing a file that the host has replaced, so it is kept for trees that hold such a
 * file or would take long to search.
 */
static int screen(const struct root *root, const struct operation *operation, struct error *err)
{
    if (!operation->has_submounts) {
        if (search_for_special_files(operation->tree, QUICK_SEARCH, err) == 0)
            return 0;

        /* Without an upper layer, overlayfs wants two lower ones. */
        mkdirat(root->scratch, "empty", 0755);
        AUTO_FREE char *layers = xasprintf("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d/empty",
                                           operation->tree, root->scratch);
        AUTO_CLOSE int overlay = new_filesystem("overlay", layers, INERT | MOUNT_ATTR_RDONLY);
        if (overlay >= 0 && linux_attach_mount(overlay, operation->tree, "") == 0)
            return 0;
    }
    return search_for_special_files(operation->tree, SIZE_MAX, err);
}

/*
 * Linux renames no folder that is a mount point anywhere in the namespace, even out of sight. So
 * the folders are mounted on themselves, and then a copy of the tree as it was goes on top: in
 * that, files still move between them as in any one filesystem.
 */
static int pin(int tree, const struct strings *folders)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int unpinned = linux_clone_mount(tree, "");
    for (size_t i = 0; unpinned >= 0 && i < folders->count; i++) {
        AUTO_CLOSE int folder =
            (int)syscall(SYS_openat2, tree, folders->items[i], &how, sizeof how);
        AUTO_CLOSE int copy = folder < 0 ? -1 : linux_clone_mount(folder, "");
        if (copy < 0 || linux_attach_mount(copy, folder, "") < 0)
            return -1;
    }
    return unpinned < 0 ? -1 : linux_attach_mount(unpinned, tree, "");
}

/* Beneath a writable folder of the host's, an earlier session could have left a link. */
static unsigned place_flags(const struct layout *layout, const struct operation *operation)
{
    bool exposed = false, in_home = false;
    for (const struct operation *other = layout->operations; other < operation; other++) {
        if (other->kind == OPERATION_BIND && path_within(operation->target, other->target)) {
            exposed |= other->writable;
            in_home = other->is_home;
        }
    }
    return (exposed ? 0 : PLACE_FOLLOW) | (in_home ? PLACE_IN_HOME : 0);
}

static int mount_one(struct root *root, const struct layout *layout,
                     const struct operation *operation, int landlock, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int tree = open_tree_for(root, operation);
    if (tree < 0 || fstat(tree, &status) < 0) {
        error_system(err, "Linux refused a new filesystem");
        return error_as(err, ERROR_MACHINE);
    }
    AUTO_CLOSE int place = open_place(root, operation->target, status.st_mode & S_IFDIR ?: S_IFREG,
                                      place_flags(layout, operation));
    if (place < 0 && errno == ELOOP)
        return error_usage(err, "%s goes through a symbolic link", operation->target);
    if (place < 0 || linux_attach_mount(tree, place, "") < 0)
        return error_system(err, "%s", operation->target);
    if (operation->needs_screen)
        return screen(root, operation, err);
    if (operation->writable && operation->unmapped && faccessat(tree, ".", W_OK, 0) < 0)
        return error_usage(err, "its filesystem has no idmapped mounts, so the session's own user "
                                "cannot write there. Use a folder on ext4, XFS or Btrfs (in a "
                                "container, a volume), or run kernelhost as an ordinary user");
    if (operation->remove_only && !landlock && make_read_only(tree) < 0)
        return error_system(err, "cannot make it read-only");
    if (operation->writable && landlock &&
        landlock_grant(root->ruleset, landlock, tree,
                       operation->remove_only ? GRANT_REMOVE : GRANT_ALL) < 0)
        return error_system(err, "cannot add a Landlock rule");
    if (operation->pinned && operation->pinned->count && pin(tree, operation->pinned) < 0)
        return error_system(err, "cannot hold its folders in place");
    if (operation->kind == OPERATION_PROC && protect_proc(root->proc = take_fd(&tree)) < 0)
        return error_system(err, "cannot make its settings read-only");
    return 0;
}

static int grant_fixtures(const struct root *root, int landlock)
{
    AUTO_CLOSE int devices = openat(root->top, "dev", O_PATH | O_CLOEXEC);
    if (landlock_grant(root->ruleset, landlock, root->top, GRANT_READ) < 0 ||
        landlock_grant(root->ruleset, landlock, devices, GRANT_WRITE_EXISTING) < 0)
        return -1;
    return landlock_grant(root->ruleset, landlock, root->proc, GRANT_WRITE_EXISTING);
}

static int stage(struct root *root, const struct layout *layout)
{
    uint64_t size = MIB;
    for (size_t i = 0; i < layout->count; i++)
        size += layout->operations[i].content.size + BYTES_PER_INODE;
    if (syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        (root->scratch = stage_tmpfs(layout->scratch_size)) < 0 ||
        (root->covers = stage_tmpfs(size)) < 0)
        return -1;
    return (root->top = stage_tmpfs(size)) < 0 ? -1 : 0;
}

/* With "." twice, the old root lands on top of the new one, from where it can be detached. */
static int pivot(int top)
{
    if (make_read_only(top) < 0 || fchdir(top) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return -1;
    return syscall(SYS_umount2, ".", UNMOUNT_LAZILY) < 0 ? -1 : chdir("/");
}

int root_build(struct root *root, const struct layout *layout, int landlock, struct error *err)
{
    *root = (struct root){-1, -1, -1, -1, -1, -1};
    umask(0);
    if (stage(root, layout) < 0) {
        error_system(err, "cannot mount the jail's root");
        return error_as(err, ERROR_MACHINE);
    }
    if (landlock && (root->ruleset = landlock_new(landlock)) < 0)
        return error_system(err, "cannot create a Landlock ruleset");
    for (size_t i = 0; i < layout->count; i++) {
        const struct operation *operation = &layout->operations[i];
        if (operation->kind == OPERATION_LINK || operation->kind == OPERATION_FILE) {
            if (create_entry(root, operation) < 0)
                return error_system(err, "cannot create %s in the jail", operation->target);
        } else if (mount_one(root, layout, operation, landlock, err) < 0) {
            return error_wrap(err, "cannot mount %s", operation->label);
        }
    }
    if (landlock && grant_fixtures(root, landlock) < 0)
        return error_system(err, "cannot add a Landlock rule");
    umask(022);
    if (pivot(root->top) < 0) {
        error_system(err, "cannot change to the jail's root");
        return error_as(err, ERROR_MACHINE);
    }
    return 0;
}
