/* inotify for a tree of folders, with each event under its path from the root. */
#pragma once

enum file_event {
    FILE_EVENT_CHANGED, /* or made, or removed */
    FILE_EVENT_OPENED,
    FILE_EVENT_CLOSED,
    FILE_EVENT_NEW_FOLDER, /* which is not watched yet */
    FILE_EVENT_UNKNOWN,    /* anything may have happened anywhere; there is no path */
};

typedef void file_event_handler(void *context, enum file_event event, const char *path);

struct file_events;

/* NULL if this user has no inotify instance left. */
struct file_events *file_events_new(void);
void file_events_free(struct file_events **events);

/* Watches the folder `name` in `parent`, or renames its watch. The root's `path` is empty. */
int file_events_watch(struct file_events *events, int parent, const char *name, const char *path);

/* Hands over what is waiting, and never blocks. */
void file_events_read(struct file_events *events, file_event_handler *handle, void *context);
