#include "sandbox/file_events.h"

#include <search.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/base.h"
#include "sandbox/walk.h"

#define MAX_MEMORY (4 * MIB) /* some 40,000 folders */
#define MAX_READS 64         /* a full queue's worth, as a jail may be adding to it */

#define WATCHED                                                                                    \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_OPEN | IN_CLOSE |                \
     IN_EXCL_UNLINK | IN_ONLYDIR | IN_DONT_FOLLOW)

struct watch {
    int number; /* first, as the key */
    char path[];
};

struct file_events {
    int fd;
    void *watches;
    size_t memory;
};

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct watch *find(const struct file_events *events, int number)
{
    struct watch **found = tfind(&number, &events->watches, by_number);
    return found ? *found : NULL;
}

static size_t memory_for(const char *path)
{
    return strlen(path) + 64;
}

static void forget(struct file_events *events, struct watch *watch)
{
    if (!watch)
        return;
    events->memory -= memory_for(watch->path);
    tdelete(watch, &events->watches, by_number);
    free(watch);
}

static size_t depth_of(const char *path)
{
    size_t depth = 1;
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

int file_events_watch(struct file_events *events, int parent, const char *name, const char *path)
{
    if (events->memory > MAX_MEMORY || depth_of(path) >= WALK_MAX_DEPTH)
        return -1;
    AUTO_FREE char *pinned = xasprintf("/proc/self/fd/%d/%s", parent, name);
    int number = inotify_add_watch(events->fd, pinned, WATCHED);
    if (number < 0)
        return -1;
    forget(events, find(events, number));
    struct watch *watch = xcalloc(1, sizeof *watch + strlen(path) + 1);
    watch->number = number;
    memcpy(watch->path, path, strlen(path));
    if (!tsearch(watch, &events->watches, by_number)) {
        free(watch);
        return -1;
    }
    events->memory += memory_for(path);
    return 0;
}

static void hand_over(struct file_events *events, const struct inotify_event *event,
                      file_event_handler *handle, void *context)
{
    struct watch *watch = find(events, event->wd);
    bool of_folder = event->mask & IN_ISDIR;
    if (event->mask & IN_IGNORED) {
        forget(events, watch);
    } else if (!watch || (of_folder && event->mask & IN_MOVE)) {
        handle(context, FILE_EVENT_UNKNOWN, NULL);
    } else if (event->len && !(of_folder && event->mask & (IN_OPEN | IN_CLOSE))) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", watch->path, *watch->path ? "/" : "", event->name);
        handle(context,
               of_folder && event->mask & IN_CREATE ? FILE_EVENT_NEW_FOLDER
               : event->mask & IN_OPEN              ? FILE_EVENT_OPENED
               : event->mask & IN_CLOSE             ? FILE_EVENT_CLOSED
                                                    : FILE_EVENT_CHANGED,
               path);
    }
}

void file_events_read(struct file_events *events, file_event_handler *handle, void *context)
{
    _Alignas(struct inotify_event) char batch[16 * KIB];
    for (int i = 0; i < MAX_READS; i++) {
        ssize_t size = read(events->fd, batch, sizeof batch);
        if (size <= 0)
            return;
        for (const char *at = batch; at < batch + size;) {
            const struct inotify_event *event = (const void *)at;
            hand_over(events, event, handle, context);
            at += sizeof *event + event->len;
        }
    }
    handle(context, FILE_EVENT_UNKNOWN, NULL);
}

struct file_events *file_events_new(void)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct file_events *events = xcalloc(1, sizeof *events);
    events->fd = fd;
    return events;
}

void file_events_free(struct file_events **variable)
{
    AUTO_FREE struct file_events *events = TAKE(*variable);
    if (!events)
        return;
    close(events->fd);
    tdestroy(events->watches, free);
}
