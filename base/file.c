#include "base/file.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/units.h"

int file_read_fd(int fd, size_t limit, struct buffer *out)
{
    struct stat status;
    bool too_large = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                     (uint64_t)status.st_size > limit && lseek(fd, 0, SEEK_CUR) == 0;
    for (size_t total = 0; !too_large && total <= limit;) {
        size_t step = MIN(MAX(total, 4 * KIB), MIB);
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, step), step));
        if (size <= 0)
            return (int)size;
        buffer_commit(out, (size_t)size);
        total += (size_t)size;
    }
    errno = EFBIG;
    return -1;
}

int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0 && file_read_fd(fd, limit, out) == 0)
        return 0;
    if (errno != EFBIG)
        return error_system(err, "cannot read %s", path);
    error_usage(err, "%s is larger than the limit of %s", path, size_text(limit).text);
    err->number = EFBIG;
    return -1;
}

int file_write_fd(int fd, struct bytes content)
{
    while (content.size) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, content.data, content.size));
        if (size < 0)
            return -1;
        content = bytes_after(content, (size_t)size);
    }
    return 0;
}

/* A folder that may be written but not read cannot be synced, nor can any on some filesystems. */
static int sync_folder(int dir, const char *path)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) == 0 || errno == EINVAL ? 0 : -1;
}

int file_replace(int dir, const char *path, struct bytes content, mode_t mode, struct error *err)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *draft = xasprintf("%s/.%s.tmp", folder, uuid_new().text);
    AUTO_CLOSE int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd >= 0 && file_write_fd(fd, content) == 0 && fsync(fd) == 0 &&
        renameat(dir, draft, dir, path) == 0 && sync_folder(dir, folder) == 0)
        return 0;
    error_system(err, "cannot write %s", path);
    unlinkat(dir, draft, 0);
    errno = err->number;
    return -1;
}

int file_make_folders(int dir, const char *path, mode_t mode, struct error *err)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;
    AUTO_FREE char *parent = path_parent(path);
    if (errno == ENOENT && !same(parent, path)) {
        if (file_make_folders(dir, parent, mode, err) < 0)
            return -1;
        if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
            return 0;
    }
    return error_system(err, "cannot create the folder %s", path);
}

int file_list(int dir, const char *path, struct strings *names, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return error_system(err, "cannot list %s", path);
    take_fd(&fd);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!same(entry->d_name, ".") && !same(entry->d_name, ".."))
            strings_add(names, entry->d_name);
    closedir(folder);
    strings_sort(names);
    return 0;
}

bool file_exists(int dir, const char *path)
{
    return faccessat(dir, path, F_OK, 0) == 0;
}

bool path_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    while (size && folder[size - 1] == '/')
        size--;
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? xstrndup(path, (size_t)MAX(slash - path, 1)) : xstrdup(".");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
