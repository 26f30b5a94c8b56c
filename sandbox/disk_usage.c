#include "sandbox/disk_usage.h"

#include <sys/statvfs.h>
#include <time.h>

#include "base/clock.h"

#define ENTRIES_PER_SLICE 256
#define REST_PER_WORK 19 /* so a twentieth of one processor */
#define LEAST_REST 0.005

/* An empty file takes an inode and a name, and must not be free. */
#define LEAST_ENTRY_SIZE (4 * KIB)

/* Not the wall clock: being descheduled in a slice should not put off the next. */
static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t entry_size(const struct stat *status)
{
    uint64_t names = S_ISDIR(status->st_mode) ? 1 : MAX(status->st_nlink, 1);
    return MAX((uint64_t)status->st_blocks * 512 / names, LEAST_ENTRY_SIZE);
}

/* Returns whether the pass is over. */
static bool do_slice(struct disk_usage *disk_usage)
{
    for (int i = 0; i < ENTRIES_PER_SLICE; i++) {
        enum walk_step step = walk_next(&disk_usage->walk);
        if (step == WALK_ENTRY)
            disk_usage->sum += entry_size(&disk_usage->walk.status);
        disk_usage->met_too_deep |= step == WALK_TOO_DEEP;
        if (step == WALK_DONE)
            return true;
    }
    return false;
}

/* Others write to the same filesystem, so this errs against the owner of the deep tree. */
static void allow_for_unseen(struct disk_usage *disk_usage)
{
    struct statvfs filesystem;
    disk_usage->too_deep = disk_usage->met_too_deep;
    if (!disk_usage->too_deep || fstatvfs(disk_usage->root, &filesystem) < 0) {
        disk_usage->unseen = disk_usage->filesystem_free = 0;
        return;
    }
    uint64_t free_now = filesystem.f_bfree * filesystem.f_frsize;
    disk_usage->unseen += disk_usage->filesystem_free - MIN(free_now, disk_usage->filesystem_free);
    disk_usage->filesystem_free = free_now;
}

void disk_usage_advance(struct disk_usage *disk_usage)
{
    double now = clock_now();
    if (disk_usage->root < 0 || now < disk_usage->due)
        return;
    double start = cpu_time();
    if (!disk_usage->walk.depth) {
        disk_usage->sum = 0;
        disk_usage->cost = 0;
        disk_usage->met_too_deep = false;
        disk_usage->beginning = now;
        walk_start(&disk_usage->walk, disk_usage->root, ".", WALK_UNLOCK);
    }
    bool finished = do_slice(disk_usage);
    disk_usage->cost += cpu_time() - start;
    if (!finished)
        return;
    walk_end(&disk_usage->walk);
    disk_usage->known = true;
    allow_for_unseen(disk_usage);
    disk_usage->size = disk_usage->sum + disk_usage->unseen;
    disk_usage->began = disk_usage->beginning;
    disk_usage->due = clock_now() + MAX(disk_usage->cost * REST_PER_WORK, LEAST_REST);
}

void disk_usage_free(struct disk_usage *disk_usage)
{
    walk_end(&disk_usage->walk);
    close_fd(&disk_usage->root);
}
