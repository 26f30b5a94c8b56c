#include "sandbox/layout.h"

#include <glob.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include "base/file.h"
#include "sandbox/landlock.h"
#include "sandbox/linux.h"
#include "sandbox/mountinfo.h"
#include "sandbox/quota_views.h"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READ_ONLY (INERT | MOUNT_ATTR_RDONLY)
#define DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY)

/* Programs, and the settings they cannot do without. None says who uses the machine. */
static const char *const SYSTEM_PATTERNS[] = {
    "/{usr,bin,sbin,lib,lib32,lib64}",
    "/etc/{alternatives,ld.so.cache,localtime,timezone,locale.alias,os-release}",
    "/etc/{mime.types,protocols,services}",
    "/etc/{ssl/certs,ssl/cert.pem,ssl/openssl.cnf,ca-certificates,crypto-policies}",
    "/etc/pki/{ca-trust,tls/certs,tls/cert.pem}",
    "/etc/{fonts,matplotlibrc,papersize,texmf,R,python3*,java*}",
    "/var/{cache/fontconfig,lib/texmf}",
    "/sys/devices/system/cpu",
};

static const char *const DEVICES[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

/* clang-format off */
#define TEXT(literal) {literal, sizeof(literal) - 1}
/* clang-format on */

static const struct operation FIXTURES[] = {
    {OPERATION_SCRATCH, "/tmp", .mode = 01777, .writable = true},
    {OPERATION_SCRATCH, "/var/tmp", .mode = 01777, .writable = true},
    {OPERATION_SCRATCH, "/dev/shm", .mode = 01777, .writable = true},
    {OPERATION_TERMINALS, "/dev/pts"},
    {OPERATION_LINK, "/dev/ptmx", .content = TEXT("pts/ptmx")},
    {OPERATION_LINK, "/dev/fd", .content = TEXT("/proc/self/fd")},
    {OPERATION_LINK, "/dev/stdin", .content = TEXT("/proc/self/fd/0")},
    {OPERATION_LINK, "/dev/stdout", .content = TEXT("/proc/self/fd/1")},
    {OPERATION_LINK, "/dev/stderr", .content = TEXT("/proc/self/fd/2")},
    {OPERATION_LINK, "/etc/mtab", .content = TEXT("/proc/self/mounts")},
    {OPERATION_FILE, "/etc/nsswitch.conf", .mode = 0644,
     .content = TEXT("passwd: files\ngroup: files\nhosts: files\n")},
};

void layout_find_system(struct strings *paths)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEM_PATTERNS); i++) {
        glob_t found = {0};
        if (glob(SYSTEM_PATTERNS[i], GLOB_BRACE, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                strings_add(paths, found.gl_pathv[j]);
        globfree(&found);
    }
}

static struct operation *add(struct layout *layout, struct operation operation)
{
    operation.order = layout->count;
    operation.label = operation.label ?: operation.target;
    if (operation.kind != OPERATION_BIND)
        operation.tree = -1;
    if (operation.text)
        operation.content = bytes_of(operation.text);
    struct operation *added = APPEND(layout->operations, layout->count);
    *added = operation;
    return added;
}

/* Flags go on the whole tree: a remount would leave the mounts beneath it writable. */
static int clone_tree(int dir, const char *path, uint64_t flags)
{
    struct mount_attr attributes = {.attr_set = flags, .propagation = MS_PRIVATE};
    AUTO_CLOSE int tree = linux_clone_mount(dir, path);
    if (tree < 0 || linux_change_mount(tree, AT_RECURSIVE, attributes) < 0)
        return -1;
    return take_fd(&tree);
}

static int add_host_path(struct layout *layout, const char *path, uint64_t flags, struct error *err)
{
    char link[PATH_MAX];
    ssize_t size = readlink(path, link, sizeof link);
    if (size > 0) {
        add(layout, (struct operation){OPERATION_LINK, path, .text = xstrndup(link, (size_t)size)});
        return 0;
    }
    int tree = clone_tree(AT_FDCWD, path, flags);
    if (tree >= 0)
        add(layout, (struct operation){OPERATION_BIND, path, .tree = tree});
    else if (errno != ENOENT) {
        error_system(err, "cannot mount %s", path);
        return error_as(err, ERROR_MACHINE);
    }
    return 0;
}

static const char *home_of(const struct jail_plan *plan)
{
    return plan->home ?: JAIL_HOME;
}

static void add_hosts(struct layout *layout, const struct jail_plan *plan)
{
    AUTO_FREE char *more = strings_join(&plan->hosts, "\n");
    char *hosts = xasprintf("127.0.0.1 localhost " JAIL_HOSTNAME "\n::1 localhost\n%s\n", more);
    add(layout, (struct operation){OPERATION_FILE, "/etc/hosts", .text = hosts, .mode = 0644});
}

static void add_view(void *layout, const char *path, char *text, bool covers)
{
    add(layout, (struct operation){covers ? OPERATION_COVER : OPERATION_FILE, path, .text = text,
                                   .mode = 0444});
}

static void add_accounts(struct layout *layout, const struct jail_plan *plan, struct account user)
{
    const char *name = plan->user ?: JAIL_USER, *home = home_of(plan);
    add(layout, (struct operation){OPERATION_SCRATCH, home, .mode = 0700, .writable = true});
    char *users = xasprintf("%s:x:%u:%u::%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", name,
                            user.uid, user.gid, home);
    char *groups = xasprintf("%s:x:%u:\nnogroup:x:65534:\n", name, user.gid);
    add(layout, (struct operation){OPERATION_FILE, "/etc/passwd", .text = users, .mode = 0644});
    add(layout, (struct operation){OPERATION_FILE, "/etc/group", .text = groups, .mode = 0644});
}

/* Whoever can write on the way to a source could have put a link there, to anywhere on the host. */
static int open_source(const struct jail_plan *plan, const char *source, struct error *err)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC};
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *other = &plan->mounts[i];
        if (other->writable && other->source && path_within(source, other->source))
            how.resolve = RESOLVE_NO_SYMLINKS;
    }
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, source, &how, sizeof how);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        return error_usage(err, "%s does not exist", source);
    if (errno == ELOOP)
        return error_usage(err, "%s goes through a symbolic link; give its real path", source);
    return error_system(err, "%s", source);
}

/* The last view made, since a plan's folders mostly have one owner. */
struct view_cache {
    struct account owner;
    int view;
};

static void view_cache_free(struct view_cache *cache)
{
    close_fd(&cache->view);
}

static bool idmap(const struct sandbox *sandbox, int tree, struct account viewer,
                  struct view_cache *cache)
{
    struct stat status;
    if (fstat(tree, &status) < 0)
        return false;
    if (cache->view < 0 || cache->owner.uid != status.st_uid || cache->owner.gid != status.st_gid) {
        close_fd(&cache->view);
        cache->owner = (struct account){status.st_uid, status.st_gid};
        cache->view = identity_view(sandbox->ids, cache->owner, viewer);
    }
    struct mount_attr map = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)cache->view};

    /* One mount beneath that cannot be idmapped fails the lot, so try the top alone as well. */
    return linux_change_mount(tree, AT_RECURSIVE, map) == 0 ||
           linux_change_mount(tree, 0, map) == 0;
}

static bool is_writable(const struct jail_mount *mount)
{
    return mount->writable || !mount->source;
}

/* Idmapping these would show a jail what only root may read. */
static bool is_system_folder(const struct jail_mount *mount)
{
    return !mount->writable && !mount->is_data &&
           (path_within(mount->source, "/etc") || path_within("/usr/local", mount->source) ||
            path_within(mount->source, "/usr/lib") || path_within(mount->source, "/usr/share"));
}

static bool has_submounts(int source)
{
    AUTO(mount_table_free) struct mount_table table = {0};
    AUTO_FREE char *pinned = xasprintf("/proc/self/fd/%d", source);
    AUTO_FREE char *path = realpath(pinned, NULL);
    mount_table_read(&table);
    return !path || mount_table_has_beneath(&table, path);
}

/* What Landlock allows in a writable folder, it allows in all that is mounted beneath it. */
static bool landlock_closes_sockets(const struct sandbox *sandbox, const struct jail_plan *plan,
                                    const char *target)
{
    for (size_t i = 0; i < COUNT_OF(FIXTURES); i++)
        if (FIXTURES[i].writable && path_within(target, FIXTURES[i].target))
            return false;
    for (size_t i = 0; i < plan->mount_count; i++)
        if (is_writable(&plan->mounts[i]) && path_within(target, plan->mounts[i].target))
            return false;
    return !path_within(target, home_of(plan)) && sandbox->landlock >= LANDLOCK_ABI_SOCKETS;
}

static int add_source(struct operation *bind, int source, const struct jail_mount *mount,
                      bool landlocked, struct error *err)
{
    struct stat status;
    if (fstat(source, &status) < 0 ||
        (bind->tree = clone_tree(source, "", mount->writable ? INERT : READ_ONLY)) < 0)
        return error_system(err, "%s", mount->source);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_usage(err, "%s is neither a file nor a folder", mount->source);
    bind->needs_screen = mount->is_data && S_ISDIR(status.st_mode) && !landlocked;
    bind->has_submounts = bind->needs_screen && has_submounts(source);
    return 0;
}

static int add_plan(struct layout *layout, const struct sandbox *sandbox,
                    const struct jail_plan *plan, struct account account, struct error *err)
{
    AUTO(view_cache_free) struct view_cache cache = {.view = -1};
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        struct operation *added =
            add(layout,
                (struct operation){mount->source ? OPERATION_BIND : OPERATION_SCRATCH,
                                   mount->target, mount->label, .tree = -1, .mode = 0755,
                                   .pinned = &mount->pinned, .writable = is_writable(mount),
                                   .remove_only = mount->remove_only, .is_home = mount->is_home});
        if (!mount->source)
            continue;
        bool landlocked = landlock_closes_sockets(sandbox, plan, mount->target);
        AUTO_CLOSE int source = open_source(plan, mount->source, err);
        if (source < 0 || add_source(added, source, mount, landlocked, err) < 0)
            return error_wrap(err, "cannot mount %s", added->label);
        if (sandbox_is_root(sandbox) && !is_system_folder(mount))
            added->unmapped = !idmap(sandbox, added->tree, account, &cache);
    }
    for (size_t i = 0; i < plan->file_count; i++) {
        const struct jail_file *file = &plan->files[i];
        add(layout, (struct operation){OPERATION_FILE, file->path,
                                       .content = file->text ? bytes_of(file->text) : file->content,
                                       .mode = file->mode});
    }
    return 0;
}

/* A parent's path is shorter than its children's. Of two with one target, the later goes on top. */
static int compare_operations(const void *left, const void *right)
{
    const struct operation *a = left, *b = right;
    int longer = (int)strlen(a->target) - (int)strlen(b->target);
    return longer ?: (int)a->order - (int)b->order;
}

int layout_draw(struct layout *layout, const struct sandbox *sandbox, const struct jail_plan *plan,
                struct account account, bool is_template, struct error *err)
{
    layout->scratch_size = plan->quota.disk;
    for (size_t i = 0; i < sandbox->system_paths.count; i++)
        if (add_host_path(layout, sandbox->system_paths.items[i], READ_ONLY, err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++)
        if (add_host_path(layout, DEVICES[i], DEVICE, err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(FIXTURES); i++)
        add(layout, FIXTURES[i]);
    add_accounts(layout, plan, is_template ? account : (struct account){JAIL_UID, JAIL_UID});
    add_hosts(layout, plan);
    quota_views_list(plan->quota, add_view, layout);
    if (!is_template)
        add(layout, (struct operation){OPERATION_PROC, "/proc"});
    else if (add_host_path(layout, "/proc", READ_ONLY, err) < 0)
        return -1;
    if (add_plan(layout, sandbox, plan, account, err) < 0)
        return -1;
    qsort(layout->operations, layout->count, sizeof *layout->operations, compare_operations);
    return 0;
}

void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        close_fd(&layout->operations[i].tree);
        free(layout->operations[i].text);
    }
    free(layout->operations);
    *layout = (struct layout){0};
}

int layout_view_workspace(const struct sandbox *sandbox, const struct jail_plan *plan,
                          const struct jail_mount *mount, struct account viewer, struct error *err)
{
    AUTO(view_cache_free) struct view_cache cache = {.view = -1};
    AUTO_CLOSE int source = open_source(plan, mount->source, err);
    struct stat status;
    if (source < 0)
        return -1;
    if (!sandbox_is_root(sandbox) || (fstat(source, &status) == 0 && status.st_uid == viewer.uid))
        return take_fd(&source);

    /* The viewer may have to unlock a private workspace's folders, but never a user's own. */
    bool is_private = !same(mount->source, mount->target);
    int tree = clone_tree(source, "", (is_private ? INERT : READ_ONLY) | MOUNT_ATTR_NOEXEC);
    if (tree < 0)
        return error_system(err, "cannot open %s to measure it", mount->source);
    idmap(sandbox, tree, viewer, &cache);
    return tree;
}
