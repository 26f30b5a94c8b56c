#include "kernelhost/privileged/session_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelhost/session/folder.h"

#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* For this thread's file accesses. Returns whose rights it had. */
static struct account act_as(struct account account)
{
    gid_t gid = (gid_t)setfsgid(account.gid);
    return (struct account){(uid_t)setfsuid(account.uid), gid};
}

static void act_as_before(const struct account *before)
{
    act_as(*before);
}

static bool has_snapshots(const struct session_order *order)
{
    return order->detached || order->snapshots;
}

static bool make_folder(int parent, const char *name)
{
    return mkdirat(parent, name, 0700) == 0 || errno == EEXIST;
}

/* A cell may have taken the owner's rights to its workspace away. */
static int open_folder(int parent, const char *name)
{
    int fd = openat(parent, name, FOLDER | O_NOFOLLOW);
    if (fd < 0 && errno == EACCES && fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent, name, FOLDER | O_NOFOLLOW);
    return fd;
}

static int add_detached(int folder, struct descriptors *fds, struct error *err)
{
    descriptors_add(
        fds, openat(folder, SESSION_JOURNAL, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (fds->fds[ORDER_JOURNAL] < 0)
        return error_system(err, "cannot open the session's journal");
    if (flock(fds->fds[ORDER_JOURNAL], LOCK_EX | LOCK_NB) < 0) {
        errno = EADDRINUSE;
        return error_system(err, "the session is still running");
    }
    struct sockaddr_un address = session_address(folder, ".");
    unlinkat(folder, SESSION_SOCKET, 0);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    descriptors_add(fds, listener);
    if (listener < 0 || bind(listener, &address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return error_system(err, "cannot make the session's socket");
    return 0;
}

static int make_workspace(int folder, const struct profile *profile, const char *tenant,
                          struct error *err)
{
    struct stat status;
    bool exists = fstatat(folder, SESSION_WORKSPACE, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISLNK(status.st_mode))
        return 0; /* also if --tenant-folder came later: the session's files are here */
    AUTO_FREE char *shared = NULL;
    if (profile->tenant_folder && !(shared = tenant_folder_path(profile, tenant, err)))
        return -1;
    if (exists)
        unlinkat(folder, SESSION_WORKSPACE, 0);
    if ((shared ? symlinkat(shared, folder, SESSION_WORKSPACE)
                : mkdirat(folder, SESSION_WORKSPACE, 0700)) < 0)
        return error_system(err, "cannot make the session's workspace");
    return 0;
}

int session_folder_make(int root, const struct session_order *order, const struct profile *profile,
                        struct account account, struct descriptors *fds, struct error *err)
{
    AUTO(act_as_before) struct account before = act_as(account);
    AUTO_CLOSE int folder =
        make_folder(root, order->id.text) ? open_folder(root, order->id.text) : -1;
    if (folder < 0 || (has_snapshots(order) && !make_folder(folder, SESSION_SNAPSHOTS)))
        return error_system(err, "cannot make the session's folder");
    if (make_workspace(folder, profile, order->tenant, err) < 0)
        return -1;
    return order->detached ? add_detached(folder, fds, err) : 0;
}

/* As mkdir -p, giving what it makes to the account. Sets errno. */
static int make_for(struct account account, int dir, const char *path, int flags)
{
    AUTO_CLOSE int at = openat(dir, *path == '/' ? "/" : ".", FOLDER);
    for (struct bytes rest = bytes_of(path), piece; at >= 0 && bytes_split(&rest, '/', &piece);) {
        if (!piece.size)
            continue;
        AUTO_FREE char *name = bytes_dup(piece);
        AUTO_CLOSE int parent = take_fd(&at);
        bool made = mkdirat(parent, name, 0700) == 0;
        if (!made && errno != EEXIST)
            return -1;
        at = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (made ? O_NOFOLLOW : flags));
        if (made && fchownat(at, "", account.uid, account.gid, AT_EMPTY_PATH) < 0)
            return -1;
    }
    return at < 0 ? -1 : openat(at, ".", FOLDER);
}

int session_folder_make_tenant_root(const struct profile *profile, struct account account,
                                    struct error *err)
{
    AUTO_FREE char *path = tenant_folder_root(profile);
    AUTO_CLOSE int root = path ? make_for(account, AT_FDCWD, path, 0) : -1;
    return path && root < 0 ? error_system(err, "cannot make %s for --tenant-folder", path) : 0;
}

/* The operator's part of the path may have links in it. The part that a tenant's name fills may
 * not. */
static int open_tenant_folder(const char *tenant, struct account account,
                              struct session_config *config, struct error *err)
{
    AUTO_FREE char *path = tenant_folder_path(&config->limits, tenant, err);
    if (!path)
        return -1;
    AUTO_FREE char *top = tenant_folder_root(&config->limits);
    AUTO_CLOSE int root = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 ||
        (config->workspace = make_for(account, root, path + strlen(top), O_NOFOLLOW)) < 0 ||
        !(config->mounts.workspace = realpath(path, NULL)))
        return error_system(err, "cannot open the tenant's folder %s", path);
    return 0;
}

/* A jail and a supervisor act in these as their owner, so that must be the account. Sets errno. */
static int open_own(int folder, const char *name, struct account account)
{
    AUTO_CLOSE int fd = open_folder(folder, name);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EPERM;
    return status.st_uid == account.uid ? take_fd(&fd) : -1;
}

/* Leaves the workspace closed if it is a link to a tenant's folder. */
static int open_private(int root, const char *path, const struct session_order *order,
                        struct account account, struct session_config *config, struct error *err)
{
    AUTO(act_as_before) struct account before = act_as(account);
    AUTO_CLOSE int folder = openat(root, order->id.text, FOLDER | O_NOFOLLOW);
    if (folder < 0 || (has_snapshots(order) &&
                       (config->snapshots = open_own(folder, SESSION_SNAPSHOTS, account)) < 0))
        return error_system(err, "cannot open the session's folder");
    config->mounts.snapshots =
        has_snapshots(order) ? xasprintf("%s/" SESSION_SNAPSHOTS, path) : NULL;
    if (config->limits.tenant_folder && readlinkat(folder, SESSION_WORKSPACE, &(char){0}, 1) > 0)
        return 0;
    config->limits.tenant_folder = NULL;
    config->mounts.workspace = xasprintf("%s/" SESSION_WORKSPACE, path);
    config->workspace = open_own(folder, SESSION_WORKSPACE, account);
    return config->workspace < 0 ? error_system(err, "cannot open the session's workspace") : 0;
}

/* Those images may hold anything from the datasets, so only a session with all of them sees any. */
static void show_prepared(const char *root, struct account account, struct session_config *config)
{
    const struct profile *profile = &config->limits;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (!(config->mounts.datasets >> i & 1))
            return;
    AUTO_FREE char *name = xasprintf(PREPARED_PREFIX "%s", profile->name);
    AUTO_CLOSE int sessions = profile->prepare ? open(root, FOLDER) : -1;
    AUTO(act_as_before) struct account before = act_as(account);
    AUTO_CLOSE int images = sessions < 0 ? -1 : open_own(sessions, name, account);
    config->mounts.prepared = images < 0 ? NULL : xasprintf("%s/%s", root, name);
}

int session_folder_open(const char *root, const struct session_order *order, struct account account,
                        struct session_config *config, struct error *err)
{
    /* The sandbox follows no link on the way to a writable mount. */
    AUTO_FREE char *path = xasprintf("%s/%s", root, order->id.text);
    AUTO_CLOSE int sessions = open(root, O_PATH | O_CLOEXEC); /* the account may not get this far */
    if (open_private(sessions, path, order, account, config, err) < 0)
        return -1;
    show_prepared(root, account, config);
    return config->workspace < 0 ? open_tenant_folder(order->tenant, account, config, err) : 0;
}
