#include "kernelhost/supervisor/jail_notices.h"

#include "base/json_view.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/requests.h"
#include "kernelhost/supervisor/running_cell.h"
#include "kernelhost/supervisor/snapshot_requests.h"

#define MAX_KERNEL_INFO (256 * KIB)
#define MAX_UNREAD_ANSWERS MIB

struct stop_reason jail_notices_explain_death(struct supervisor *s, int status, enum state state)
{
    if (jail_link_take_events(s) & METER_MEMORY_KILLED)
        return (struct stop_reason){CAUSE_MEMORY, state, (double)jail_link_usage(s).peak_memory};
    return (struct stop_reason){CAUSE_CRASH, state, .status = status};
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
    lifecycle_ready(&s->life);
}

static void on_restored(struct supervisor *s, struct message *restored)
{
    double status = scan_number(message_field(restored, "status"), 0);
    struct bytes fate = message_field(restored, "state");
    if (!s->checkpoints)
        return;
    struct stop_reason death =
        jail_notices_explain_death(s, status >= 0 && status < 256 ? (int)status : 0,
                                   scan_equals(fate, "rolled_back") ? STATE_ROLLED_BACK
                                   : scan_equals(fate, "lost")      ? STATE_LOST
                                                                    : STATE_KEPT);
    lifecycle_restored(&s->life, &death);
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
    struct error why;
    jail_link_quote(s, reason, &why);
    error_wrap(&why, "a message from the kernel was dropped");
    if (!jail_link_log(s, bytes_of(why.text)))
        return;
    struct request *request;
    TAILQ_FOREACH (request, &s->requests, entry)
        if (request->cell && request->busy)
            publish_notice(request, why.text);
}

static void on_dropped(struct supervisor *s, struct message *notice)
{
    AUTO_FREE char *reason = scan_dup(message_field(notice, "reason"));
    report_drop(s, bytes_of(reason));
}

static const struct {
    const char *type;
    void (*handle)(struct supervisor *s, struct message *message);
} NOTICES[] = {
    {"restored", on_restored},
    {"memory_freed", on_memory_freed},
    {"usage_request", on_usage_request},
    {"snapshot_call", snapshots_on_magic},
    {"dropped", on_dropped},
};

static void receive(void *owner, struct message *message)
{
    struct supervisor *s = owner;
    if (s->life.phase == PHASE_STARTING) {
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
    requests_receive(s, message);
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
    jail_link_log(owner, bytes_of(line));
}

static void on_metered(struct supervisor *s, unsigned events)
{
    if (events & METER_MEMORY_NEAR)
        hibernation_yield(s);
    if (events & METER_MEMORY_NEAR && running_cells_rescuable(s))
        jail_link_tell(s, "memory_near", BYTES("{}"));
    else if (events & METER_MEMORY_NEAR)
        running_cells_stop(s, CAUSE_MEMORY);
    if (events & METER_DISK_OVER)
        running_cells_stop(s, CAUSE_DISK);
}

const struct jail_handlers JAIL_HANDLERS = {receive, report_drop, on_metered, on_egress};
