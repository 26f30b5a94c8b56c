#include "kernelhost/run/output_file.h"

#include <unistd.h>

#include "base/file.h"

static int open_stream(const char *path)
{
    if (same(path, "-") || same(path, "/dev/stdout"))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

static int open_folder(const char *path, struct stat *replaced)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || faccessat(folder, ".", W_OK, 0) < 0)
        return -1;
    struct stat status;
    if (fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno == ENOENT ? take_fd(&folder) : -1;
    if (S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return -1;
    }
    if (S_ISREG(status.st_mode)) {
        *replaced = status;
        if (faccessat(folder, path_name(path), W_OK, 0) < 0)
            return -1;
    }
    return take_fd(&folder);
}

int destination_open(struct destination *destination, const char *path, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);
    *destination = (struct destination){
        .path = path,
        .is_stream = same(path, "-") || same(parent, "/dev") || same(parent, "/dev/fd"),
    };
    destination->fd =
        destination->is_stream ? open_stream(path) : open_folder(path, &destination->replaced);
    if (destination->fd >= 0)
        return 0;
    error_system(err, "cannot write %s", path);
    return error_as(err, ERROR_USAGE);
}

int destination_write(const struct destination *destination, struct bytes content,
                      struct error *err)
{
    if (destination->is_stream)
        return file_write_fd(destination->fd, content) < 0
                   ? error_system(err, "cannot write %s", destination->path)
                   : 0;
    const struct stat *old = &destination->replaced;
    const char *name = path_name(destination->path);
    mode_t mode = old->st_mode ? old->st_mode & 0777 : 0666;
    if (file_replace(destination->fd, name, content, mode, err) < 0)
        return -1;
    if (old->st_mode) { /* only root may give a file away, and the result stands either way */
        UNUSED int owned =
            fchownat(destination->fd, name, old->st_uid, old->st_gid, AT_SYMLINK_NOFOLLOW);
        UNUSED int moded = fchmodat(destination->fd, name, mode, AT_SYMLINK_NOFOLLOW);
    }
    return 0;
}
