#include "kernelhost/grading/collect/download.h"

#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/grading/course/archive.h"
#include "sandbox/workspace.h"

#define LIMITS ((struct file_limits){200000, 16 * GIB})
#define LONGEST_DOWNLOAD 3600 /* seconds between its first file and its last */

static int unpack(struct download *download, int zip, const char *name, struct error *err)
{
    int scratch = download->dir = archive_make_scratch(&download->unpacked, err);
    AUTO_CLOSE int copy = scratch < 0 ? -1 : files_create(scratch, name, privilege_account(), err);
    if (copy < 0)
        return -1;
    if (files_pour(zip, copy) < 0)
        return error_system(err, "cannot copy it to %s", download->unpacked.path);
    return archive_unpack(scratch, name, LIMITS, &download->unplaced, err);
}

static struct sender *sender_for(struct download *download, const struct lms_name *name)
{
    for (size_t i = download->count; i-- > 0;)
        if (same(sender_name(&download->senders[i])->id, name->id))
            return &download->senders[i];
    return APPEND(download->senders, download->count);
}

static bool visit(void *context, const char *path, const struct stat *status)
{
    struct download *download = context;
    struct lms_name name;
    if (S_ISDIR(status->st_mode) || files_is_litter(path) || starts_with(path_name(path), "._"))
        return true;
    if (!S_ISREG(status->st_mode)) {
        strings_addf(&download->unplaced, "%s is a link or a special file.", path);
    } else if (!lms_name_parse(path, &name)) {
        strings_addf(&download->unplaced, "%s does not say whose it is.", path);
    } else {
        struct sender *sender = sender_for(download, &name);
        *APPEND(sender->uploads, sender->count) =
            (struct upload){xstrdup(path), name, (uint64_t)status->st_size};
        sender->modified = MAX(sender->modified, (double)status->st_mtime);
    }
    return true;
}

static int newest_first(const void *left, const void *right)
{
    const struct upload *a = left, *b = right;
    if (a->name.serial != b->name.serial)
        return a->name.serial > b->name.serial ? -1 : 1;
    return strcmp(a->path, b->path);
}

static int read_download(struct download *download, const char *path, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_usage(err, "%s", strerror(errno));
    if (S_ISDIR(status.st_mode))
        download->dir = take_fd(&fd);
    else if (unpack(download, fd, path_name(path), err) < 0)
        return -1;
    if (workspace_walk(download->dir, visit, download, err) < 0)
        return -1;
    strings_sort(&download->unplaced);
    if (!download->count)
        return error_usage(err,
                           "no file in it is named as Canvas or Moodle name them, such as "
                           "lovelaceada_4711_90210_ps1.ipynb%s%s",
                           download->unplaced.count ? ". " : "",
                           download->unplaced.count ? download->unplaced.items[0] : "");

    double first = INFINITY, last = 0;
    for (struct sender *sender = download->senders; sender < download->senders + download->count;
         sender++) {
        qsort(sender->uploads, sender->count, sizeof(*sender->uploads), newest_first);
        first = MIN(first, sender->modified);
        last = MAX(last, sender->modified);
    }
    download->has_times = last - first > LONGEST_DOWNLOAD;
    return 0;
}

struct download *download_open(const char *path, struct error *err)
{
    AUTO_DOWNLOAD struct download *download = xcalloc(1, sizeof(*download));
    download->dir = -1;
    if (read_download(download, path, err) == 0)
        return TAKE(download);
    error_prefix(err, "cannot collect from %s", path);
    return NULL;
}

void download_close(struct download **variable)
{
    struct download *download = TAKE(*variable);
    if (!download)
        return;
    for (size_t i = 0; i < download->count; i++) {
        for (size_t u = 0; u < download->senders[i].count; u++) {
            free(download->senders[i].uploads[u].path);
            lms_name_free(&download->senders[i].uploads[u].name);
        }
        free(download->senders[i].uploads);
    }
    free(download->senders);
    strings_free(&download->unplaced);
    close_fd(&download->dir);
    temporary_remove(&download->unpacked);
    free(download);
}
