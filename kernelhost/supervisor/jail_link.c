#include "kernelhost/supervisor/jail_link.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/egress/proxy.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/lifecycle.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/running_cell.h"
#include "kernelhost/supervisor/stop_on_error.h"
#include "protocol/stream.h"

#define MAX_LOGGED (64 * KIB)
#define MAX_LOG_TAIL (2 * KIB)
#define MAX_LAST_WORDS 400
#define MAX_KERNEL_INFO (256 * KIB)
#define MAX_UNREAD_ANSWERS MIB

void jail_link_tell(struct supervisor *s, const char *type, struct bytes content)
{
    if (!s->link)
        return;
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_HOST, type, s->kernel_session, NULL, content);
    link_send(s->link, message);
}

void jail_link_configure(struct supervisor *s)
{
    AUTO_BUFFER struct buffer content = {0};
    describe_configuration(s, &content);
    jail_link_tell(s, "configure", buffer_view(&content));
}

/* Whatever the jail makes us log comes out of one allowance. */
static void log_from_jail(struct supervisor *s, struct bytes line)
{
    if (s->logged >= MAX_LOGGED)
        return;
    AUTO_BUFFER struct buffer redacted = {0};
    redactor_text(s->redactor, &redacted, line);
    log_info(s->config->id, "kernel: %.*s", BYTES_ARG(buffer_view(&redacted)));
    s->logged += line.size + 64;
    if (s->logged >= MAX_LOGGED)
        log_warning(s->config->id, "the kernel has logged %s; the rest is left out",
                    size_text(MAX_LOGGED).text);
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
            log_from_jail(s, line);
    return true;
}

static void on_log(UNUSED int fd, UNUSED short what, void *s)
{
    read_log(s);
}

char *jail_link_last_words(const struct supervisor *s)
{
    struct bytes last = NO_BYTES;
    for (struct bytes rest = buffer_view(&s->log_tail), line; bytes_split(&rest, '\n', &line);)
        if (bytes_trim(line).size)
            last = bytes_trim(line);
    AUTO_BUFFER struct buffer redacted = {0};
    struct buffer words = {0};
    redactor_text(s->redactor, &redacted, last);
    text_strip_ansi(&words, utf8_head(buffer_view(&redacted), MAX_LAST_WORDS));
    return buffer_take(&words);
}

struct usage jail_link_usage(struct supervisor *s)
{
    if (s->meter)
        meter_read(s->meter, &s->usage);
    return s->usage;
}

/* Kills for what an interrupt cannot stop, such as a thread or a child that goes on writing. */
static bool enforce(struct supervisor *s, unsigned events)
{
    if (events & METER_MEMORY_OVER)
        lifecycle_kill(
            s, &(struct stop_reason){CAUSE_MEMORY, .used = (double)jail_link_usage(s).memory});
    else if (events & METER_DISK_OVER && jail_link_usage(s).disk / 2 > s->limits->quota.disk)
        lifecycle_kill(s, &(struct stop_reason){CAUSE_DISK, .used = (double)s->usage.disk});
    else
        return false;
    return true;
}

static void on_meter(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    unsigned events = meter_check(s->meter);
    s->meter_events |= events;
    if (enforce(s, events))
        return;
    if (events & METER_MEMORY_NEAR && running_cells_rescuable(s))
        jail_link_tell(s, "memory_near", BYTES("{}"));
    else if (events & METER_MEMORY_NEAR)
        running_cells_stop(s, CAUSE_MEMORY);
    if (events & METER_DISK_OVER)
        running_cells_stop(s, CAUSE_DISK);
}

unsigned jail_link_take_events(struct supervisor *s)
{
    unsigned fresh = s->meter ? meter_check(s->meter) : 0, events = s->meter_events | fresh;
    s->meter_events = 0;
    if (s->phase == PHASE_RUNNING)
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
    jail_link_set_busy(s, true);
    return jail_link_usage(s);
}

static void on_ready(struct supervisor *s, struct message *ready)
{
    struct bytes info = message_field(ready, "kernel_info");
    char *session = scan_dup(bytes_first(scan_get(ready->parts[PART_HEADER], "session"), KIB));
    if (session && *session) {
        free(s->kernel_session);
        s->kernel_session = TAKE(session);
    }
    free(session);
    if (scan_type(info) == SCAN_OBJECT && info.size <= MAX_KERNEL_INFO) {
        free(s->kernel_info);
        s->kernel_info = bytes_dup(info);
    }
    s->checkpoints = scan_bool(message_field(ready, "checkpoints"), false);
    lifecycle_ready(s);
}

static void on_restored(struct supervisor *s, struct message *restored)
{
    double status = scan_number(message_field(restored, "status"), 0);
    bool undone = scan_equals(message_field(restored, "state"), "rolled_back");
    lifecycle_restored(s, status >= 0 && status < 256 ? (int)status : 0,
                       undone ? STATE_ROLLED_BACK : STATE_KEPT);
}

static void on_memory_freed(struct supervisor *s, struct message *answer)
{
    if (scan_number(message_field(answer, "freed"), 0) <= 0)
        running_cells_stop(s, CAUSE_MEMORY);
}

static void on_usage_request(struct supervisor *s, struct message *request)
{
    if (link_backlog(s->link) > MAX_UNREAD_ANSWERS)
        return;
    AUTO_BUFFER struct buffer content = {0};
    describe_session(s, &content);
    AUTO_MESSAGE struct message *reply = message_make(
        CHANNEL_HOST, "usage_reply", s->kernel_session, request, buffer_view(&content));
    link_send(s->link, reply);
}

/* No output is lost silently: the running cell hears of it, and so does the log. */
static void report_drop(struct supervisor *s, struct bytes reason)
{
    AUTO_FREE char *text = xasprintf("a message from the kernel was dropped: %.*s",
                                     BYTES_ARG(utf8_head(reason, MAX_LAST_WORDS)));
    log_from_jail(s, bytes_of(text));
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->cell && request->busy && s->logged < MAX_LOGGED)
            publish_notice(request, text);
}

static void on_dropped(struct supervisor *s, struct message *notice)
{
    AUTO_FREE char *reason = scan_dup(message_field(notice, "reason"));
    report_drop(s, bytes_of(reason));
}

static void on_malformed(void *s, const struct error *err)
{
    report_drop(s, bytes_of(err->text));
}

static const struct {
    const char *type;
    void (*handle)(struct supervisor *s, struct message *message);
} NOTICES[] = {
    {"restored", on_restored},
    {"memory_freed", on_memory_freed},
    {"usage_request", on_usage_request},
    {"dropped", on_dropped},
};

static void receive(void *owner, struct message *message)
{
    struct supervisor *s = owner;
    if (s->phase == PHASE_STARTING) {
        if (message->channel == CHANNEL_HOST && message_is(message, "ready"))
            on_ready(s, message);
        return;
    }
    for (size_t i = 0; message->channel == CHANNEL_HOST && i < COUNT_OF(NOTICES); i++) {
        if (message_is(message, NOTICES[i].type)) {
            NOTICES[i].handle(s, message);
            return;
        }
    }
    if (s->deferred.count || stop_on_error_defers(s, message)) {
        message_queue_push(&s->deferred, message);
        jail_link_hold(s, HOLD_SETTLING, true);
    } else {
        requests_receive(s, message);
    }
}

static void redact(void *owner, struct message *message)
{
    struct supervisor *s = owner;
    redactor_pass(s->redactor, message, receive, s);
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
    while (!(s->holds & HOLD_SETTLING) && s->deferred.count) {
        AUTO_MESSAGE struct message *message = message_queue_pop(&s->deferred);
        requests_receive(s, message);
    }
}

static void on_closed(void *s, const struct error *err)
{
    lifecycle_link_closed(s, err);
}

static void on_egress(void *owner, const char *host, unsigned port, bool allowed)
{
    AUTO_FREE char *content = xasprintf("{\"host\":\"%s\",\"port\":%u,\"allowed\":%s}", host, port,
                                        allowed ? "true" : "false");
    AUTO_BUFFER struct buffer redacted = {0};
    redactor_text(((struct supervisor *)owner)->redactor, &redacted, bytes_of(content));
    publish_event(owner, "egress", redacted.data);
    if (supervisor_is_detached(owner))
        return; /* the server audits it */
    AUTO_FREE char *line =
        xasprintf("egress to %s:%u %s", host, port, allowed ? "allowed" : "refused");
    log_from_jail(owner, bytes_of(line));
}

int jail_link_attach(struct supervisor *s, const struct meter_ticket *ticket,
                     struct descriptors *fds, struct error *err)
{
    static const struct link_handlers handlers = {
        .message = on_message, .closed = on_closed, .malformed = on_malformed};
    size_t first_gauge = STARTED_PROXY + (s->limits->allowed_hosts.count > 0);
    if (fds->count < first_gauge)
        return error_set(err, "the jail came without its descriptors");
    struct descriptors gauges = {0};
    for (size_t i = first_gauge; i < fds->count; i++)
        descriptors_add(&gauges, take_fd(&fds->fds[i]));
    if (!(s->meter = meter_open(ticket, &gauges, err)))
        return -1;
    s->meter_event = event_new(s->loop, meter_fd(s->meter), EV_READ | EV_PERSIST, on_meter, s);
    event_add(s->meter_event, NULL);
    s->best_effort = ticket->best_effort;
    s->meter_events = 0;

    int log = take_fd(&fds->fds[STARTED_LOG]);
    fcntl(log, F_SETFL, O_NONBLOCK);
    s->log_event = event_new(s->loop, log, EV_READ | EV_PERSIST, on_log, s);
    event_add(s->log_event, NULL);
    buffer_free(&s->log_tail);

    if (first_gauge > STARTED_PROXY)
        s->proxy = proxy_new(s->loop, take_fd(&fds->fds[STARTED_PROXY]), &s->limits->allowed_hosts,
                             on_egress, s);
    s->link = link_new(s->loop, take_fd(&fds->fds[STARTED_LINK]), &handlers, s);
    link_pause(s->link, s->holds);
    jail_link_configure(s);
    return 0;
}

void jail_link_detach(struct supervisor *s)
{
    if (!s->link)
        return;
    link_free(&s->link);
    message_queue_free(&s->deferred);
    strings_free(&s->subshells);
    redactor_flush(s->redactor, receive, s);
    if (s->proxy)
        proxy_free(&s->proxy);

    /* At most what a pipe holds, since the jail may still be writing. */
    for (int i = 0; i < 4 && read_log(s); i++)
        ;
    int log = event_get_fd(s->log_event);
    event_free(TAKE(s->log_event));
    close(log);

    s->meter_events |= meter_check(s->meter);
    jail_link_usage(s);
    event_free(TAKE(s->meter_event));
    meter_close(&s->meter);
    s->meter_busy = false;
}
