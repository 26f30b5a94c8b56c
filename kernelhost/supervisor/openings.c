#include "kernelhost/supervisor/openings.h"

#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "sandbox/openings.h"
#include "sandbox/quota_views.h"

#define MAX_READS 64 /* after one cell; a jail can make events as fast as they are read */
#define MAX_SAVES 64
#define MAX_NAMED 3

struct openings {
    struct jail_openings jail;
    struct proxy *proxy;
    uint64_t memory, memory_shown;
};

/* Names that were made in watched folders and are still there. */
struct saves {
    struct save {
        int watch;
        char name[NAME_MAX + 1];
    } items[MAX_SAVES];
    size_t count;
};

struct openings *openings_new(struct event_base *loop, int socket, const struct profile *profile,
                              proxy_auditor *audit, void *context)
{
    struct openings *self = xcalloc(1, sizeof *self);
    jail_openings_receive(socket, &self->jail);
    close(socket);
    self->memory = profile->quota.memory;
    if (self->jail.listeners.count)
        self->proxy = proxy_open(loop, &self->jail.listeners, &profile->allowed_hosts,
                                 &profile->allowed_tcp, audit, context);
    if (self->jail.watched_count && self->jail.inotify < 0)
        log_warning(NULL, "saves outside the workspace will vanish without a warning; raise "
                          "fs.inotify.max_user_instances");
    return self;
}

void openings_free(struct openings **openings)
{
    AUTO_FREE struct openings *self = TAKE(*openings);
    if (!self)
        return;
    proxy_free(&self->proxy);
    jail_openings_free(&self->jail);
}

void openings_show_memory(struct openings *self, uint64_t used)
{
    if (!self || self->jail.meminfo < 0 || used / MIB == self->memory_shown / MIB)
        return;
    AUTO_FREE char *text = quota_view_meminfo(self->memory, used);
    if (pwrite(self->jail.meminfo, text, strlen(text), 0) > 0)
        self->memory_shown = used;
}

/* Hidden names are the caches and settings of tools, and no user's work. */
static void note_event(struct saves *saves, const struct inotify_event *event)
{
    if (!event->len || *event->name == '.')
        return;
    for (size_t i = 0; i < saves->count; i++)
        if (saves->items[i].watch == event->wd && same(saves->items[i].name, event->name))
            saves->items[i--] = saves->items[--saves->count];
    if (event->mask & (IN_CREATE | IN_MOVED_TO) && saves->count < MAX_SAVES) {
        struct save *save = &saves->items[saves->count++];
        save->watch = event->wd;
        snprintf(save->name, sizeof save->name, "%s", event->name);
    }
}

static void read_saves(int inotify, struct saves *saves)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    ssize_t size;
    for (int i = 0; i < MAX_READS && (size = read(inotify, events, sizeof events)) > 0; i++) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            note_event(saves, event);
            at += sizeof *event + event->len;
        }
    }
}

static void describe_saves(const struct saves *saves, const struct watched_folder *watched,
                           struct buffer *text)
{
    size_t count = 0;
    for (size_t i = 0; i < saves->count; i++) {
        if (saves->items[i].watch != watched->watch || count++ >= MAX_NAMED)
            continue;
        buffer_printf(text, "%s %s/", count > 1 ? "," : " Saved", watched->folder);
        text_escape_controls(text, bytes_of(saves->items[i].name));
    }
    if (count)
        buffer_printf(text, "%s %s", count > MAX_NAMED ? " and more" : "", watched->note);
}

char *openings_take_notice(struct openings *self)
{
    if (!self)
        return NULL;
    struct buffer text = {0};
    AUTO_FREE char *failure = self->proxy ? proxy_take_failure(self->proxy) : NULL;
    if (failure)
        buffer_printf(&text, " %s.", failure);
    if (self->jail.inotify >= 0) {
        struct saves saves;
        saves.count = 0;
        read_saves(self->jail.inotify, &saves);
        for (size_t i = 0; i < self->jail.watched_count; i++)
            describe_saves(&saves, &self->jail.watched[i], &text);
    }
    buffer_drop_front(&text, 1);
    return text.data;
}
