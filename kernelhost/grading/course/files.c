#include "kernelhost/grading/course/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "sandbox/workspace.h"

static const char *const LITTER[] = {
    ".ipynb_checkpoints", "__pycache__", "*.pyc", "__MACOSX", ".DS_Store", ".git", ".venv",
};

/* Browsers and mail programs add the last two endings. */
static const char *const NOTEBOOKS[] = {"*.ipynb", "*.ipynb.json", "*.ipynb.txt"};

struct listing {
    struct files *files;
    struct file_limits limits;
    uint64_t size;
};

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool files_is_litter(const char *path)
{
    for (struct bytes rest = bytes_of(path), part; bytes_split(&rest, '/', &part);) {
        AUTO_FREE char *name = bytes_dup(part);
        if (matches_any(name, LITTER, COUNT_OF(LITTER)))
            return true;
    }
    return false;
}

bool files_is_notebook(const char *path)
{
    return matches_any(path, NOTEBOOKS, COUNT_OF(NOTEBOOKS));
}

static bool visit(void *context, const char *path, const struct stat *status)
{
    struct listing *listing = context;
    struct files *files = listing->files;
    struct file_limits limits = listing->limits;
    bool folder = S_ISDIR(status->st_mode);
    uint64_t size = folder ? 0 : (uint64_t)status->st_size;
    if (files_is_litter(path) || same(path, "feedback") || starts_with(path, "feedback/"))
        return true;

    if (!folder && !S_ISREG(status->st_mode)) {
        files->links++;
    } else if (!folder && files_is_notebook(path)) {
        if (files->notebooks.count < FILES_MAX_NOTEBOOKS)
            strings_add(&files->notebooks, path);
        else
            files->left_out++;
    } else if ((limits.count && files->others.count >= limits.count) ||
               (limits.size && size > limits.size - listing->size)) {
        files->left_out++;
    } else {
        strings_addf(&files->others, "%s%s", path, folder ? "/" : "");
        listing->size += size;
    }
    return true;
}

int files_scan(int dir, struct file_limits limits, struct files *files, struct error *err)
{
    struct listing listing = {files, limits};
    if (workspace_walk(dir, visit, &listing, err) < 0)
        return -1;
    strings_sort(&files->notebooks);
    strings_sort(&files->others);
    return 0;
}

void files_free(struct files *files)
{
    strings_free(&files->notebooks);
    strings_free(&files->others);
}

bool files_machine_failed(const struct error *err)
{
    static const int CAUSES[] = {ENOSPC, EDQUOT, EIO, EROFS, ESTALE, EMFILE, ENFILE, ENOMEM};
    for (size_t i = 0; i < COUNT_OF(CAUSES); i++)
        if (err->number == CAUSES[i])
            return true;
    return false;
}

static int open_as(int dir, const char *path, int flags, struct account owner, struct error *err)
{
    AUTO_CLOSE int fd = workspace_open(dir, path, flags | O_CREAT, err);
    if (fd >= 0 && geteuid() == 0 && fchown(fd, owner.uid, owner.gid) < 0)
        return error_system(err, "cannot set the owner of %s", path);
    return take_fd(&fd);
}

int files_create(int dir, const char *path, struct account owner, struct error *err)
{
    return open_as(dir, path, O_WRONLY | O_TRUNC, owner, err);
}

int files_pour(int from, int to)
{
    struct stat status;
    if (fstat(from, &status) < 0)
        return -1;
    for (off_t offset = 0; offset < status.st_size;) {
        ssize_t size = sendfile(to, from, &offset, (size_t)(status.st_size - offset));
        if (size <= 0)
            return (int)size;
    }
    return 0;
}

int files_copy(int from, int to, const char *path, bool replace, struct account owner,
               struct error *err)
{
    if (ends_with(path, "/")) {
        AUTO_FREE char *name = xstrndup(path, strlen(path) - 1);
        AUTO_CLOSE int folder = open_as(to, name, O_RDONLY | O_DIRECTORY, owner, err);
        return folder < 0 ? -1 : 0;
    }
    struct stat status;
    AUTO_CLOSE int source = workspace_open(from, path, O_RDONLY, err);
    if (source < 0)
        return -1;
    AUTO_CLOSE int copy = open_as(to, path, O_WRONLY | (replace ? O_TRUNC : O_EXCL), owner, err);
    if (copy < 0)
        return err->number == EEXIST ? 0 : -1;
    if (files_pour(source, copy) < 0 || fstat(source, &status) < 0 ||
        ((status.st_mode & S_IXUSR) && fchmod(copy, (status.st_mode & 0755) | S_IWUSR) < 0))
        return error_system(err, "cannot copy %s", path);
    return 0;
}

void hasher_addf(struct hasher *hasher, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    hasher_add_field(hasher, buffer_view(&text));
}

void hasher_add_files(struct hasher *hasher, int dir, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct error ignored;
        struct digest content;
        AUTO_CLOSE int fd = workspace_open(dir, paths->items[i], O_RDONLY, &ignored);
        bool read = fd >= 0 && digest_of_file(fd, &content) == 0;
        hasher_addf(hasher, "%s %s", paths->items[i], read ? content.text : "");
    }
}
