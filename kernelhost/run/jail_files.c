#include "kernelhost/run/jail_files.h"

#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/unprivileged.h"
#include "sandbox/workspace.h"

static void show(struct jail_files *files, const char *source, const char *target)
{
    int fd = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        *APPEND(files->folders, files->count) = (struct shown_folder){xstrdup(target), fd};
}

static void show_in_place(struct jail_files *files, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        show(files, paths->items[i], paths->items[i]);
}

void jail_files_open(struct jail_files *files, const struct resolved_profile *resolved,
                     const char *workspace)
{
    const struct profile *profile = resolved->profile;
    files->directory = xasprintf("%s/%s", workspace ? workspace : SERVER_WORKSPACE,
                                 profile->subfolder ? profile->subfolder : "");
    if (workspace)
        show(files, workspace, workspace);
    for (size_t i = 0; i < profile->dataset_count; i++) {
        AUTO_FREE char *target = xasprintf("/data/%s", profile->datasets[i].name);
        show(files, profile->datasets[i].path, target);
    }
    show_in_place(files, &profile->mounts);
    show_in_place(files, &resolved->installation.libraries);
}

void jail_files_close(struct jail_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->folders[i].target);
        close_fd(&files->folders[i].fd);
    }
    free(files->folders);
    free(files->directory);
}

/* By spelling alone, as a browser resolves a link. */
static char *absolute(const char *directory, const char *path)
{
    AUTO_FREE char *joined = xasprintf("%s/%s", *path == '/' ? "" : directory, path);
    struct buffer plain = {0};
    for (struct bytes rest = bytes_of(joined), name; bytes_split(&rest, '/', &name);) {
        if (bytes_is(name, "..") && plain.size)
            buffer_truncate(&plain, (size_t)(strrchr(plain.data, '/') - plain.data));
        else if (name.size && !bytes_is(name, ".") && !bytes_is(name, ".."))
            buffer_printf(&plain, "/%.*s", BYTES_ARG(name));
    }
    return buffer_take(&plain);
}

struct opening {
    int folder, socket;
    const char *path;
};

static int open_and_send(void *context, UNUSED struct buffer *answer, struct error *err)
{
    const struct opening *opening = context;
    AUTO_CLOSE int fd = workspace_open(opening->folder, opening->path, O_RDONLY, err);
    if (fd < 0)
        return -1;
    packet_send(opening->socket, "", 1, &(struct descriptors){{fd}, 1});
    return 0;
}

static int send_file(const struct jail_files *files, const char *path, int socket,
                     struct error *err)
{
    const struct shown_folder *folder = NULL;
    for (const struct shown_folder *each = files->folders; each < files->folders + files->count;
         each++)
        if (path_within(path, each->target) &&
            (!folder || path_within(each->target, folder->target)))
            folder = each;
    struct stat status;
    if (!folder || same(path, folder->target) || fstat(folder->fd, &status) < 0)
        return error_set(err, "it is outside the jail; show its folder with --project or --mount");
    struct opening opening = {folder->fd, socket, path + strlen(folder->target) + 1};
    const struct unprivileged_task task = {
        open_and_send, &opening, {status.st_uid, status.st_gid}, {{folder->fd, socket}, 2}};
    AUTO_BUFFER struct buffer nothing = {0};
    return unprivileged_call(&task, 0, &nothing, err);
}

bool jail_files_serve(const struct jail_files *files, int socket)
{
    char asked[PATH_MAX + 1] = "";
    if (packet_receive(socket, asked, PATH_MAX, NULL) <= 0)
        return false;
    AUTO_FREE char *path = absolute(files->directory, asked);
    struct error err = {0};
    return send_file(files, path, socket, &err) == 0 ||
           packet_send(socket, &err, sizeof err, NULL) == 0;
}

int jail_files_read(int socket, const char *path, size_t limit, struct buffer *content,
                    struct error *err)
{
    AUTO(descriptors_close) struct descriptors file = {0};
    if (strlen(path) >= PATH_MAX)
        return error_set(err, "its name is too long");
    if (packet_send(socket, path, strlen(path) + 1, NULL) < 0 ||
        packet_receive(socket, err, sizeof *err, &file) <= 0)
        return error_set(err, "the run has ended");
    if (!file.count)
        return -1;
    if (file_read_fd(file.fds[0], limit, content) < 0)
        return error_system(err, "cannot read it");
    return 0;
}
