#include "kernelhost/privileged/session_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelhost/session/folder.h"

static int open_folder(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == EACCES && fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return take_fd(&fd);
}

static int open_detached(int folder, struct session_folder *opened, struct error *err)
{
    opened->journal =
        openat(folder, SESSION_JOURNAL, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (opened->journal < 0)
        return error_system(err, "cannot open the session's journal");
    if (flock(opened->journal, LOCK_EX | LOCK_NB) < 0) {
        errno = EADDRINUSE;
        return error_system(err, "the session is still running");
    }
    if ((opened->snapshots = open_folder(folder, SESSION_SNAPSHOTS)) < 0)
        return error_system(err, "cannot make the session's folder");
    struct sockaddr_un address = session_address(folder, ".");
    unlinkat(folder, SESSION_SOCKET, 0);
    opened->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (opened->listener < 0 || bind(opened->listener, &address, sizeof address) < 0 ||
        listen(opened->listener, SOMAXCONN) < 0)
        return error_system(err, "cannot make the session's socket");
    return 0;
}

static int open_all(int root, const char *id, bool detached, uid_t owner,
                    struct session_folder *opened, struct error *err)
{
    AUTO_CLOSE int folder = open_folder(root, id);
    struct stat status;
    if (folder < 0 || (opened->workspace = open_folder(folder, SESSION_WORKSPACE)) < 0 ||
        fstat(opened->workspace, &status) < 0)
        return error_system(err, "cannot make the session's folder");
    /* The jail will write there as the folder's owner. */
    if (status.st_uid != owner)
        return error_set(err, "the workspace of session %s belongs to another user", id);
    return detached ? open_detached(folder, opened, err) : 0;
}

int session_folder_open(int root, const char *id, bool detached, struct account account,
                        struct session_folder *opened, struct error *err)
{
    *opened = (struct session_folder){-1, -1, -1, -1};
    gid_t gid = (gid_t)setfsgid(account.gid);
    uid_t uid = (uid_t)setfsuid(account.uid);
    int result = open_all(root, id, detached, account.uid, opened, err);
    setfsuid(uid);
    setfsgid(gid);
    return result;
}

void session_folder_close(struct session_folder *opened)
{
    close_fd(&opened->workspace);
    close_fd(&opened->snapshots);
    close_fd(&opened->journal);
    close_fd(&opened->listener);
}
