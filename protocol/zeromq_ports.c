#include "protocol/zeromq_ports.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <czmq.h>

#include "base/clock.h"
#include "base/file.h"

#define MAX_CONNECTION_FILE (64 * KIB)
#define HISTORY_SUFFIX ".seen-1" /* the number is the layout's version */

/* The kernel that a restart replaces may hold its ports a moment longer. */
#define TIMEOUT 2.0

static int listen_on(const struct sockaddr *address, socklen_t size)
{
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    double deadline = clock_now() + TIMEOUT;
    while (bind(fd, address, size) < 0) {
        if (errno != EADDRINUSE || clock_now() > deadline)
            return -1;
        usleep(10000);
    }
    return listen(fd, SOMAXCONN) < 0 ? -1 : take_fd(&fd);
}

static char *socket_path(const struct connection *connection, int port)
{
    return xasprintf("%s-%d", connection->ip, connection->ports[port]);
}

static void remove_socket(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
}

static int listen_ipc(const struct connection *connection, int port)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_FREE char *path = socket_path(connection, port);
    size_t size = strlen(path);
    if (size >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, path, size);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    else
        remove_socket(path);
    mode_t mask = umask(0077);
    int fd = listen_on((struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + size);
    umask(mask);
    return fd;
}

static int listen_tcp(struct connection *connection, int port)
{
    char service[8];
    snprintf(service, sizeof service, "%d", connection->ports[port]);
    bool any = same(connection->ip, "*");
    struct addrinfo *found, hints = {
                                .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                                .ai_family = strchr(connection->ip, ':') ? AF_INET6 : AF_INET,
                                .ai_socktype = SOCK_STREAM,
                            };
    if (getaddrinfo(any ? NULL : connection->ip, service, &hints, &found) != 0) {
        errno = EADDRNOTAVAIL;
        return -1;
    }
    int fd = listen_on(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);

    struct sockaddr_in6 bound = {0}; /* the port is in the same place for both families */
    if (fd >= 0 && getsockname(fd, &bound, &(socklen_t){sizeof bound}) == 0)
        connection->ports[port] = ntohs(bound.sin6_port);
    return fd;
}

/* -1 where there can be none, and the history is then kept in memory. */
static int open_history(const char *path)
{
    int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    AUTO_CLOSE int fd = path ? open(path, flags, 0600) : -1;
    struct stat status;
    bool usable = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                  status.st_uid == geteuid() && status.st_nlink == 1 &&
                  posix_fallocate(fd, 0, sizeof(struct history)) == 0;
    return usable ? take_fd(&fd) : -1;
}

int binding_map_history(struct zeromq_binding *binding, struct error *err)
{
    int fd = binding->history_file;
    void *memory = mmap(NULL, sizeof(struct history), PROT_READ | PROT_WRITE,
                        fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    if (memory == MAP_FAILED)
        return error_system(err, "cannot map the replay history");
    binding->history = memory;
    return 0;
}

/* A kernel that was killed could not remove its history; Jupyter removed its connection file. */
static void sweep_histories(const char *connection_file)
{
    AUTO_FREE char *folder = path_parent(connection_file);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    file_list(AT_FDCWD, folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        if (!ends_with(names.items[i], ".json" HISTORY_SUFFIX))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", folder, names.items[i]);
        AUTO_FREE char *owner = xstrndup(path, strlen(path) - strlen(HISTORY_SUFFIX));
        if (!file_exists(AT_FDCWD, owner))
            unlink(path);
    }
}

static int bind_all(struct zeromq_binding *binding, struct error *err)
{
    struct connection *connection = &binding->connection;
    for (int i = 0; i < PORT_COUNT; i++) {
        AUTO_FREE char *endpoint = connection_endpoint(connection, i);
        binding->listeners[i] =
            connection->ipc ? listen_ipc(connection, i) : listen_tcp(connection, i);
        if (binding->listeners[i] < 0)
            return error_system(err, "cannot listen on %s", endpoint);
    }
    binding->history_file = open_history(binding->history_path);
    return binding_map_history(binding, err);
}

/* Takes `history_path`. */
static struct zeromq_binding *binding_new(const struct connection *connection, char *history_path,
                                          struct error *err)
{
    struct zeromq_binding *binding = xmalloc(sizeof *binding);
    *binding = (struct zeromq_binding){*connection, {-1, -1, -1, -1, -1}, NULL, -1, history_path};
    if (bind_all(binding, err) < 0)
        binding_free(&binding);
    return binding;
}

struct zeromq_binding *binding_from_file(const char *connection_file, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct connection connection;
    if (file_read(AT_FDCWD, connection_file, MAX_CONNECTION_FILE, &text, err) < 0) {
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    if (connection_parse(buffer_view(&text), &connection, err) < 0) {
        error_wrap(err, "%s is not a connection file", connection_file);
        return NULL;
    }
    sweep_histories(connection_file);
    return binding_new(&connection, xasprintf("%s" HISTORY_SUFFIX, connection_file), err);
}

struct zeromq_binding *binding_fresh(struct error *err)
{
    struct connection connection = connection_on_loopback();
    AUTO(zcert_destroy) zcert_t *keys = zsys_has_curve() ? zcert_new() : NULL;
    if (!keys) {
        error_set(err, "this machine's ZeroMQ was built without CURVE");
        return NULL;
    }
    memcpy(connection.curve_public, zcert_public_txt(keys), sizeof connection.curve_public);
    memcpy(connection.curve_secret, zcert_secret_txt(keys), sizeof connection.curve_secret);
    return binding_new(&connection, NULL, err);
}

void binding_close(struct zeromq_binding *binding)
{
    for (int i = 0; i < PORT_COUNT; i++)
        close_fd(&binding->listeners[i]);
}

void binding_remove_files(const struct zeromq_binding *binding, bool restarting)
{
    for (int i = 0; binding->connection.ipc && i < PORT_COUNT; i++) {
        AUTO_FREE char *path = socket_path(&binding->connection, i);
        remove_socket(path);
    }
    if (binding->history_path && !restarting)
        unlink(binding->history_path);
}

void binding_free(struct zeromq_binding **variable)
{
    struct zeromq_binding *binding = TAKE(*variable);
    if (!binding)
        return;
    binding_close(binding);
    if (binding->history)
        munmap(binding->history, sizeof *binding->history);
    close_fd(&binding->history_file);
    free(binding->history_path);
    free(binding);
}
