#include "kernelhost/receipts/package_watch.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/receipts/file_time.h"

/* A change within this of another can get the same time, and so cannot be seen. */
#define CLOCK_GRAIN 0.02

enum place {
    PLACE_PROGRAM,
    PLACE_PREFIX,
    PLACE_CONDA,
    PLACE_LIBRARIES,
};

struct package_watch {
    const struct installation *installation;
    struct strings paths; /* in the order of enum place */
    int *fds;             /* -1 for what does not exist */
    double seen;          /* the last change, or 0 */
};

struct package_watch *package_watch_new(const struct installation *installation)
{
    struct package_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct package_watch){installation};
    const char *prefix = installation->prefixes.count ? installation->prefixes.items[0] : "";
    strings_add(&watch->paths, installation->program);
    strings_add(&watch->paths, prefix);
    strings_addf(&watch->paths, "%s%s", prefix, *prefix ? "/conda-meta" : "");
    strings_extend(&watch->paths, &installation->libraries);
    watch->fds = xcalloc(watch->paths.count, sizeof *watch->fds);
    for (size_t i = 0; i < watch->paths.count; i++)
        watch->fds[i] = -1;
    return watch;
}

void package_watch_free(struct package_watch **variable)
{
    AUTO_FREE struct package_watch *watch = TAKE(*variable);
    if (!watch)
        return;
    for (size_t i = 0; i < watch->paths.count; i++)
        close_fd(&watch->fds[i]);
    free(watch->fds);
    strings_free(&watch->paths);
}

static char *held_path(const struct package_watch *watch, size_t place)
{
    return xasprintf("/proc/self/fd/%d", watch->fds[place]);
}

/* Of the place itself, and of the records in it, which an installer fills in later. */
static double last_change(const struct package_watch *watch, size_t place)
{
    AUTO_FREE char *held = held_path(watch, place);
    AUTO_STRINGS struct strings paths = {0};
    strings_add(&paths, held);
    paths_matching(held, "*-info/METADATA", &paths);
    double last = 0;
    struct stat status;
    for (size_t i = 0; i < paths.count; i++)
        if (stat(paths.items[i], &status) == 0)
            last = MAX(last, seconds_of(status.st_ctim));
    return last;
}

bool package_watch_changed(struct package_watch *watch, double *when)
{
    *when = 0;
    for (size_t i = 0; i < watch->paths.count; i++) {
        int fd = open(watch->paths.items[i], O_PATH | O_CLOEXEC);
        if (fd >= 0) {
            close_fd(&watch->fds[i]);
            watch->fds[i] = fd;
        }
        double last = i == PLACE_PREFIX ? 0 : last_change(watch, i);
        *when = MAX(*when, last);
    }
    bool changed = *when != watch->seen;
    watch->seen = clock_wall() - *when < CLOCK_GRAIN ? 0 : *when;
    return changed;
}

void package_watch_forget(struct package_watch *watch)
{
    watch->seen = 0;
}

static int check_readable(const struct package_watch *watch, size_t place, struct error *err)
{
    const char *path = watch->paths.items[place];
    struct stat status;
    if (watch->fds[place] < 0)
        return 0;
    if (fstat(watch->fds[place], &status) < 0 || status.st_nlink == 0)
        return error_set(err, "%s has been removed or replaced", path);
    AUTO_FREE char *held = held_path(watch, place);
    AUTO_STRINGS struct strings records = {0};
    strings_add(&records, held);
    paths_matching(held, "*-info", &records);
    for (size_t i = 0; i < records.count; i++)
        if (access(records.items[i], R_OK) < 0 && errno == EACCES)
            return error_system(err, "cannot read %s%s", path, records.items[i] + strlen(held));
    return 0;
}

json_t *package_watch_take(struct package_watch *watch, struct error *err)
{
    AUTO(installation_free) struct installation held = {held_path(watch, PLACE_PROGRAM)};
    strings_adopt(&held.prefixes, held_path(watch, PLACE_PREFIX));
    for (size_t i = 0; i < watch->paths.count; i++) {
        if (i != PLACE_PREFIX && check_readable(watch, i, err) < 0)
            return NULL;
        if (i >= PLACE_LIBRARIES)
            strings_adopt(&held.libraries, held_path(watch, i));
    }
    json_t *inventory = inventory_of(&held, err);
    json_object_set_new(json_object_get(inventory, "interpreter"), "path",
                        tree_text(bytes_of(watch->installation->program)));
    return inventory;
}
