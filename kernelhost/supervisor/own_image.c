#include "kernelhost/supervisor/own_image.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

bool own_image_exists(const struct supervisor *s, const char *name)
{
    return snapshots_are_sessions(s) && file_exists(s->config->snapshots, name);
}

/* Needs no room on the disk, as a rename or a deletion may: the image can never load again. */
static void disown(const struct supervisor *s, const char *name)
{
    AUTO_FREE char *manifest = xasprintf("%s/" SNAPSHOT_MANIFEST, name);
    if (snapshots_are_sessions(s))
        unlinkat(s->config->snapshots, manifest, 0);
}

int own_image_rename(struct supervisor *s, const char *from, const char *to)
{
    int store = s->config->snapshots;
    if (renameat(store, from, store, to) == 0 && fsync(store) == 0)
        return 0;
    log_error(s->config->id, "cannot rename the image %s: %s", from, strerror(errno));
    disown(s, SNAPSHOT_CURRENT);
    own_image_delete(s, SNAPSHOT_CURRENT);
    return -1;
}

void own_image_delete(struct supervisor *s, const char *names)
{
    bool any = false;
    for (struct bytes rest = bytes_of(names), each; bytes_split(&rest, ' ', &each);) {
        AUTO_FREE char *name = bytes_dup(each);
        any |= own_image_exists(s, name);
    }
    if (any)
        snapshot_job_start(s, &(struct snapshot_job){TASK_DELETE, names});
}

void own_image_forget(struct supervisor *s)
{
    struct snapshots *all = s->snapshots;
    snapshot_jobs_cancel(s, false);
    all->current = all->changed = false;
    all->count = 0;
    free_pointer(&all->same_as);
    disown(s, SNAPSHOT_CURRENT);
    disown(s, SNAPSHOT_STALE);
    own_image_delete(s, SNAPSHOT_CURRENT " " SNAPSHOT_STALE);
}
