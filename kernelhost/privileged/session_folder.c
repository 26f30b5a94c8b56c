#include "kernelhost/privileged/session_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernelhost/privileged/launcher.h"

/* By descriptor, since a state directory's own path may not fit in a socket address. */
static struct sockaddr_un socket_address(int folder, const char *within)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s/" SESSION_SOCKET,
             folder, within);
    return address;
}

int session_connect(int root, const char *id, struct error *err)
{
    struct sockaddr_un address = socket_address(root, id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, &address, sizeof address) < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return error_system(err, "cannot reach session %s", id);
    return take_fd(&fd);
}

static int open_folder(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == EACCES && fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return take_fd(&fd);
}

static int open_detached(int folder, struct session_folder *home, struct error *err)
{
    home->journal =
        openat(folder, SESSION_JOURNAL, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (home->journal < 0)
        return error_system(err, "cannot open the session's journal");
    if (flock(home->journal, LOCK_EX | LOCK_NB) < 0) {
        errno = EADDRINUSE;
        return error_system(err, "the session is still running");
    }
    struct sockaddr_un address = socket_address(folder, ".");
    unlinkat(folder, SESSION_SOCKET, 0);
    home->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (home->listener < 0 || bind(home->listener, &address, sizeof address) < 0 ||
        listen(home->listener, SOMAXCONN) < 0)
        return error_system(err, "cannot make the session's socket");
    return 0;
}

static int open_all(int root, const char *id, bool detached, uid_t owner,
                    struct session_folder *home, struct error *err)
{
    AUTO_CLOSE int folder = open_folder(root, id);
    struct stat status;
    if (folder < 0 || (home->workspace = open_folder(folder, SESSION_WORKSPACE)) < 0 ||
        fstat(home->workspace, &status) < 0)
        return error_system(err, "cannot make the session's folder");
    /* The jail will write there as the folder's owner. */
    if (status.st_uid != owner)
        return error_set(err, "the workspace of session %s belongs to another user", id);
    return detached ? open_detached(folder, home, err) : 0;
}

int session_folder_open(int root, const char *id, bool detached, struct account account,
                        struct session_folder *home, struct error *err)
{
    *home = (struct session_folder){-1, -1, -1};
    gid_t gid = (gid_t)setfsgid(account.gid);
    uid_t uid = (uid_t)setfsuid(account.uid);
    int result = open_all(root, id, detached, account.uid, home, err);
    setfsuid(uid);
    setfsgid(gid);
    return result;
}

void session_folder_close(struct session_folder *home)
{
    close_fd(&home->workspace);
    close_fd(&home->journal);
    close_fd(&home->listener);
}
