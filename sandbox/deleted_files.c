/* jail_deleted_bytes: the room that files still take after their last name is gone. */
#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "sandbox/internal.h"
#include "sandbox/meter.h"

#define MAX_LOOKS 100000

struct held_file {
    uint64_t inode, bytes;
};

struct search {
    dev_t device; /* the workspace's */
    struct held_file *files;
    size_t count, looks;
};

/* `link` is one of /proc's. A filesystem that hangs is not asked. */
static bool look_through(struct search *search, int process, const char *link)
{
    struct statx file;
    search->looks++;
    if (statx(process, link, AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) < 0)
        return false;
    if (S_ISREG(file.stx_mode) && !file.stx_nlink &&
        makedev(file.stx_dev_major, file.stx_dev_minor) == search->device)
        *APPEND(search->files, search->count) =
            (struct held_file){file.stx_ino, file.stx_blocks * 512};
    return true;
}

static void search_descriptors(struct search *search, int process)
{
    AUTO_STRINGS struct strings numbers = {0};
    AUTO_CLOSE int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct error ended;
    file_list(folder, ".", &numbers, &ended);
    for (size_t i = 0; i < numbers.count && search->looks < MAX_LOOKS; i++)
        look_through(search, folder, numbers.items[i]);
}

/* Only root may follow map_files. For others, the file is taken to end where its mapping does. */
static void search_mappings(struct search *search, int process)
{
    AUTO_CLOSE int fd = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return;
    take_fd(&fd);
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; search->looks++ < MAX_LOOKS && getline(&line, &size, maps) > 0;) {
        unsigned long start, end, offset, inode;
        unsigned major, minor;
        if (!ends_with(line, " (deleted)\n") ||
            // NOLINTNEXTLINE(cert-err34-c): Linux wrote these numbers
            sscanf(line, "%lx-%lx %*s %lx %x:%x %lu", &start, &end, &offset, &major, &minor,
                   &inode) != 6 ||
            makedev(major, minor) != search->device || line[strcspn(line, " ") + 4] != 's')
            continue;
        AUTO_FREE char *link = xasprintf("map_files/%lx-%lx", start, end);
        if (!look_through(search, process, link))
            *APPEND(search->files, search->count) = (struct held_file){inode, offset + end - start};
    }
    fclose(maps);
}

static int by_inode_then_size(const void *a, const void *b)
{
    const struct held_file *one = a, *other = b;
    return one->inode != other->inode ? (one->inode > other->inode) - (one->inode < other->inode)
                                      : (one->bytes > other->bytes) - (one->bytes < other->bytes);
}

uint64_t jail_deleted_bytes(const struct jail *jail)
{
    struct stat workspace;
    AUTO_STRINGS struct strings names = {0};
    struct error ended;
    if (!jail || fstat(jail->workspace, &workspace) < 0 ||
        file_list(jail->proc, ".", &names, &ended) < 0)
        return 0;
    struct search search = {.device = workspace.st_dev};
    for (size_t i = 0; i < names.count; i++) {
        if (!isdigit((unsigned char)*names.items[i]))
            continue;
        AUTO_CLOSE int process = openat(jail->proc, names.items[i], O_PATH | O_CLOEXEC);
        search_descriptors(&search, process);
        search_mappings(&search, process);
    }
    AUTO_FREE struct held_file *files = search.files;
    if (!files)
        return 0;
    qsort(files, search.count, sizeof *files, by_inode_then_size);
    uint64_t sum = 0;
    for (size_t i = 0; i < search.count; i++)
        if (i + 1 == search.count || files[i + 1].inode != files[i].inode)
            sum += files[i].bytes;
    return sum;
}
