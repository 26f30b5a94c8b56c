#include "kernelhost/supervisor/jail_link.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/supervisor/keeper_link.h"
#include "kernelhost/supervisor/openings.h"
#include "protocol/stream.h"

#define MAX_LOGGED (64 * KIB)
#define MAX_LOG_TAIL (2 * KIB)
#define MAX_QUOTED 400

void jail_link_tell(struct supervisor *s, const char *type, struct bytes content)
{
    if (!s->link)
        return;
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_HOST, type, s->kernel_session, NULL, content);
    link_send(s->link, message);
}

bool jail_link_log(struct supervisor *s, struct bytes line)
{
    if (s->logged >= MAX_LOGGED)
        return false;
    AUTO_BUFFER struct buffer redacted = {0};
    redactor_text(s->redactor, &redacted, line);
    log_info(s->config->id, "kernel: %.*s", BYTES_ARG(buffer_view(&redacted)));
    s->logged += line.size + 64;
    if (s->logged >= MAX_LOGGED)
        log_warning(s->config->id, "the kernel has logged %s; the rest is left out",
                    size_text(MAX_LOGGED).text);
    return true;
}

static bool read_log(struct supervisor *s)
{
    char data[16 * KIB];
    ssize_t size = read(event_get_fd(s->log_event), data, sizeof data);
    if (size == 0)
        event_del(s->log_event);
    if (size <= 0)
        return false;
    buffer_add(&s->log_tail, data, (size_t)size);
    buffer_drop_front(&s->log_tail, s->log_tail.size - MIN(s->log_tail.size, MAX_LOG_TAIL));
    for (struct bytes rest = {data, (size_t)size}, line;
         s->logged < MAX_LOGGED && bytes_split(&rest, '\n', &line);)
        if (bytes_trim(line).size)
            jail_link_log(s, line);
    return true;
}

static void on_log(UNUSED int fd, UNUSED short what, void *s)
{
    read_log(s);
}

void jail_link_quote(const struct supervisor *s, struct bytes words, struct error *detail)
{
    AUTO_BUFFER struct buffer redacted = {0};
    AUTO_BUFFER struct buffer plain = {0};
    redactor_text(s->redactor, &redacted, words);
    text_strip_ansi(&plain, utf8_head(buffer_view(&redacted), MAX_QUOTED));
    error_set(detail, "%s", buffer_view(&plain).data);
}

struct bytes jail_link_last_words(const struct supervisor *s)
{
    struct bytes last = NO_BYTES;
    for (struct bytes rest = buffer_view(&s->log_tail), line; bytes_split(&rest, '\n', &line);)
        if (bytes_trim(line).size)
            last = bytes_trim(line);
    return last;
}

struct usage jail_link_usage(struct supervisor *s)
{
    if (s->meter)
        meter_read(s->meter, &s->usage);
    openings_show_memory(s->openings, s->usage.memory);
    return s->usage;
}

static unsigned check_meter(struct supervisor *s)
{
    unsigned events = meter_check(s->meter);
    if (events & METER_COUNT_DELETED && s->link)
        keeper_link_ask(s, KEEPER_COUNT_DELETED);
    struct file_index *files = s->workspace_is_private ? meter_files(s->meter) : NULL;
    struct tree_size tree = files ? file_index_size(files) : (struct tree_size){0};
    if (tree.known)
        s->workspace_size = tree.bytes;
    return events;
}

bool jail_link_needs_full_jail(const struct supervisor *s)
{
    return s->workspace_size / 2 > s->limits->quota.disk;
}

/* Kills for what an interrupt cannot stop, such as a thread or a child that goes on writing. */
static bool enforce(struct supervisor *s, unsigned events)
{
    if (events & METER_MEMORY_OVER)
        lifecycle_kill(&s->life, &(struct stop_reason){CAUSE_MEMORY,
                                                       .used = (double)jail_link_usage(s).memory});
    else if (events & METER_DISK_OVER && jail_link_usage(s).disk / 2 > s->limits->quota.disk)
        lifecycle_kill(&s->life, &(struct stop_reason){CAUSE_DISK, .used = (double)s->usage.disk});
    else
        return false;
    return true;
}

static void on_meter(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    unsigned events = check_meter(s);
    s->meter_events |= events;
    jail_link_usage(s);
    if (!enforce(s, events))
        s->jail_handlers->metered(s, events);
}

unsigned jail_link_take_events(struct supervisor *s)
{
    unsigned fresh = s->meter ? check_meter(s) : 0, events = s->meter_events | fresh;
    s->meter_events = 0;
    if (s->life.phase == PHASE_RUNNING)
        enforce(s, fresh);
    return events;
}

void jail_link_set_busy(struct supervisor *s, bool busy)
{
    if (s->meter && busy != s->meter_busy)
        meter_set_busy(s->meter, busy);
    s->meter_busy = s->meter && busy;
}

struct usage jail_link_begin_cell(struct supervisor *s)
{
    jail_link_set_busy(s, false);
    jail_link_take_events(s);
    if (s->jail_is_full != jail_link_needs_full_jail(s))
        lifecycle_kill(&s->life, &(struct stop_reason){s->jail_is_full ? CAUSE_ROOM : CAUSE_FULL});
    jail_link_set_busy(s, true);
    return jail_link_usage(s);
}

static void redact(void *owner, struct message *message)
{
    struct supervisor *s = owner;
    redactor_pass(s->redactor, message, s->jail_handlers->message, s);
}

static void on_malformed(void *owner, const struct error *err)
{
    struct supervisor *s = owner;
    s->jail_handlers->dropped(s, bytes_of(err->text));
}

/* Our guests send no long stream, but a forged one would be copied whole at each later step. */
static void on_message(void *s, struct message *message)
{
    struct error err;
    if (message->channel != CHANNEL_IOPUB || !stream_is_long(message->parts))
        redact(s, message);
    else if (stream_split(message->parts, redact, s, &err) < 0)
        on_malformed(s, &err);
}

void jail_link_hold(struct supervisor *s, enum hold hold, bool on)
{
    s->holds = on ? s->holds | hold : s->holds & ~(unsigned)hold;
    if (s->link)
        link_pause(s->link, s->holds);
}

static void on_closed(void *s, const struct error *err)
{
    lifecycle_link_closed(&((struct supervisor *)s)->life, err);
}

int jail_link_attach(struct supervisor *s, const struct meter_ticket *ticket,
                     struct descriptors *fds, struct error *err)
{
    static const struct link_handlers handlers = {
        .message = on_message, .closed = on_closed, .malformed = on_malformed};
    if (fds->count < STARTED_METER)
        return error_set(err, "the jail came without its descriptors");
    struct descriptors gauges = {0};
    for (size_t i = STARTED_METER; i < fds->count; i++)
        descriptors_add(&gauges, take_fd(&fds->fds[i]));
    if (!(s->meter = meter_open(ticket, &gauges, err)))
        return -1;
    meter_count_with(s->meter, keeper_link_count, s);
    s->meter_event = event_new(s->loop, meter_fd(s->meter), EV_READ | EV_PERSIST, on_meter, s);
    event_add(s->meter_event, NULL);
    s->best_effort = ticket->best_effort;
    s->workspace_is_private = ticket->counts_whole_workspace;
    s->meter_events = 0;
    s->earlier_cpu += s->usage.cpu_seconds;
    s->usage = (struct usage){0};

    int log = take_fd(&fds->fds[STARTED_LOG]);
    fcntl(log, F_SETFL, O_NONBLOCK);
    s->log_event = event_new(s->loop, log, EV_READ | EV_PERSIST, on_log, s);
    event_add(s->log_event, NULL);
    buffer_free(&s->log_tail);

    s->openings = openings_new(s->loop, take_fd(&fds->fds[STARTED_OPENINGS]), s->limits,
                               s->jail_handlers->egress, s);
    s->link = link_new(s->loop, take_fd(&fds->fds[STARTED_LINK]), &handlers, s);
    link_pause(s->link, s->holds);
    return 0;
}

void jail_link_detach(struct supervisor *s)
{
    if (!s->link)
        return;
    link_free(&s->link);
    message_queue_free(&s->deferred);
    strings_free(&s->subshells);
    redactor_flush(s->redactor, s->jail_handlers->message, s);
    openings_free(&s->openings);

    /* At most what a pipe holds, since the jail may still be writing. */
    for (int i = 0; i < 4 && read_log(s); i++)
        ;
    int log = event_get_fd(s->log_event);
    event_free(TAKE(s->log_event));
    close(log);

    s->meter_events |= check_meter(s);
    jail_link_usage(s);
    event_free(TAKE(s->meter_event));
    meter_close(&s->meter);
    s->meter_busy = false;
}
