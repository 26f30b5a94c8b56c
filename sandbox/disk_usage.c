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
static bool do_slice(struct survey *survey)
{
    for (int i = 0; i < ENTRIES_PER_SLICE; i++) {
        enum walk_step step = walk_next(&survey->walk);
        if (step == WALK_ENTRY)
            survey->sum += entry_size(&survey->walk.status);
        survey->met_too_deep |= step == WALK_TOO_DEEP;
        if (step == WALK_DONE)
            return true;
    }
    return false;
}

/* Others write to the same filesystem, so this errs against the owner of the deep tree. */
static void allow_for_unseen(struct survey *survey)
{
    struct statvfs filesystem;
    survey->too_deep = survey->met_too_deep;
    if (!survey->too_deep || fstatvfs(survey->root, &filesystem) < 0) {
        survey->unseen = survey->filesystem_free = 0;
        return;
    }
    uint64_t free_now = filesystem.f_bfree * filesystem.f_frsize;
    survey->unseen += survey->filesystem_free - MIN(free_now, survey->filesystem_free);
    survey->filesystem_free = free_now;
}

void survey_advance(struct survey *survey)
{
    double now = clock_now();
    if (survey->root < 0 || now < survey->due)
        return;
    double start = cpu_time();
    if (!survey->walk.depth) {
        survey->sum = 0;
        survey->cost = 0;
        survey->met_too_deep = false;
        survey->beginning = now;
        walk_start(&survey->walk, survey->root, ".", WALK_UNLOCK);
    }
    bool finished = do_slice(survey);
    survey->cost += cpu_time() - start;
    if (!finished)
        return;
    walk_end(&survey->walk);
    survey->known = true;
    allow_for_unseen(survey);
    survey->size = survey->sum + survey->unseen;
    survey->began = survey->beginning;
    survey->due = clock_now() + MAX(survey->cost * REST_PER_WORK, LEAST_REST);
}

void survey_free(struct survey *survey)
{
    walk_end(&survey->walk);
    close_fd(&survey->root);
}
