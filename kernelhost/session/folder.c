#include "kernelhost/session/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/buffer.h"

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

char *tenant_folder_path(const struct profile *profile, const char *tenant, struct error *err)
{
    if (!*tenant || strchr(tenant, '/') || !tenant[strspn(tenant, ".")]) {
        error_usage(err, "the tenant \"%s\" cannot have a folder of that name", tenant);
        return NULL;
    }
    struct buffer path = {0};
    for (const char *at = profile->tenant_folder; *at; at++) {
        if (*at == '{') {
            buffer_add_text(&path, starts_with(at, "{tenant}") ? tenant : profile->name ?: "default");
            at = strchr(at, '}');
        } else {
            buffer_add_char(&path, *at);
        }
    }
    return buffer_take(&path);
}

char *tenant_folder_root(const struct profile *profile)
{
    const char *pattern = profile->tenant_folder;
    if (!pattern)
        return NULL;
    const char *slash = memrchr(pattern, '/', strcspn(pattern, "{"));
    return xstrndup(pattern, (size_t)(slash + 1 - pattern));
}
