#include "kernelhost/session/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

struct sockaddr_un session_address(int root, const char *id)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s/" SESSION_SOCKET, root,
             id);
    return address;
}

int session_connect(int root, const char *id, struct error *err)
{
    struct sockaddr_un address = session_address(root, id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, &address, sizeof address) < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return error_system(err, "cannot reach session %s", id);
    return take_fd(&fd);
}
