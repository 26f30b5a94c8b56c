#include "kernelhost/supervisor/publish.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/governance/policy.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/expiry.h"
#include "kernelhost/supervisor/file_changes.h"

#define MERGE_INTERVAL 0.02
#define MAX_MERGED (256 * KIB)

struct publisher {
    struct event *timer;
    double last_sent;
    struct message *first; /* of the streams being merged, or NULL */
    struct request *request;
    struct buffer text; /* theirs as spelled, after one opening quote */
    size_t count;
    bool journal_failing;
};

/* A journal that fails is logged once, and again only after it has worked. */
static int append(struct supervisor *s, const struct message *message, bool durable,
                  struct error *err)
{
    bool failing = s->journal && journal_append(s->journal, message, durable, err) < 0;
    if (failing && !s->publisher->journal_failing)
        log_error(s->config->id, "%s", err->text);
    s->publisher->journal_failing = failing;
    return failing ? -1 : 0;
}

void publish_record(struct supervisor *s, const struct message *message, bool durable)
{
    struct error err;
    if (append(s, message, durable, &err) == 0)
        return;
    s->unrecorded++;
    journal_admit_loss(s->journal);
}

int publish_record_request(struct request *request, bool will_run, struct error *err)
{
    struct supervisor *s = request->supervisor;
    if (!s->journal)
        return 0;
    publish_flush(s);
    bool keyed = requests_key(request).data;
    AUTO_MESSAGE struct message *redacted = redactor_message(s->redactor, request->message);
    if (append(s, redacted, keyed, err) == 0)
        return 0;
    request->off_record = true;
    s->unrecorded++;
    return will_run && (keyed || journal_admit_loss(s->journal) < 0) ? -1 : 0;
}

static void send_out(struct supervisor *s, struct request *request, struct message *message)
{
    if (request && request->cell && !request->off_record && !message_is(message, "status"))
        publish_record(s, message, false);
    clients_broadcast(s, request ? request->client : NULL, message);
}

void publish_flush(struct supervisor *s)
{
    struct publisher *p = s->publisher;
    if (!p->first)
        return;
    AUTO_MESSAGE struct message *first = TAKE(p->first);
    buffer_add_char(&p->text, '"');
    AUTO_MESSAGE struct message *merged =
        p->count == 1 ? message_retain(first)
                      : message_with_member(first, PART_CONTENT, "text", buffer_view(&p->text));
    buffer_free(&p->text);
    evtimer_del(p->timer);
    p->last_sent = clock_now();
    send_out(s, p->request, merged);
}

static void on_timer(UNUSED int fd, UNUSED short what, void *s)
{
    publish_flush(s);
}

struct publisher *publisher_new(struct supervisor *s)
{
    struct publisher *p = xcalloc(1, sizeof *p);
    p->timer = evtimer_new(s->loop, on_timer, s);
    return p;
}

static bool continues(const struct publisher *p, const struct request *request,
                      const struct message *stream)
{
    return p->first && p->request == request && p->text.size + stream->size <= MAX_MERGED &&
           bytes_equal(p->first->parent_id, stream->parent_id) &&
           bytes_equal(message_field(p->first, "name"), message_field(stream, "name"));
}

void publish(struct supervisor *s, struct request *request, struct message *message)
{
    struct publisher *p = s->publisher;
    struct bytes text = message_is(message, "stream") ? message_field(message, "text") : NO_BYTES;
    bool mergeable = scan_type(text) == SCAN_STRING && message->count == PART_BUFFERS;
    if (!mergeable || !continues(p, request, message))
        publish_flush(s);
    if (!mergeable) {
        send_out(s, request, message);
        return;
    }
    if (!p->first) {
        p->first = message_retain(message);
        p->request = request;
        p->count = 0;
        buffer_add_char(&p->text, '"');
        timer_start(p->timer, p->last_sent + MERGE_INTERVAL - clock_now());
    }
    p->count++;
    buffer_add(&p->text, text.data + 1, text.size - 2);
}

void publish_reply(struct request *request, struct message *message)
{
    publish_flush(request->supervisor);
    client_send(request->client, buffer_view(&request->route), message);
}

void publish_status(struct request *request, const char *state)
{
    struct supervisor *s = request->supervisor;
    AUTO_MESSAGE struct message *status =
        message_makef(CHANNEL_IOPUB, "status", s->kernel_session, request->message,
                      "{\"execution_state\":\"%s\"}", state);
    publish(s, request, status);
}

void publish_notice(struct request *request, const char *text)
{
    struct supervisor *s = request->supervisor;
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_FREE char *line = xasprintf("[kernelhost: %s]\n", text);
    scan_quote(&quoted, bytes_of(line));
    AUTO_MESSAGE struct message *notice =
        message_makef(CHANNEL_IOPUB, "stream", s->kernel_session, request->message,
                      "{\"name\":\"stderr\",\"text\":%s}", quoted.data);
    publish(s, request, notice);
}

void publish_event(struct supervisor *s, const char *type, const char *content)
{
    AUTO_MESSAGE struct message *event =
        message_make(CHANNEL_HOST, type, s->kernel_session, NULL, bytes_of(content));
    publish_record(s, event, false);
    clients_notify(s, type, "%s", content);
}

void publish_end(struct request *request, struct message *reply)
{
    struct supervisor *s = request->supervisor;
    bool has_status = request->message->channel != CHANNEL_HOST;
    if (has_status && !request->busy)
        publish_status(request, "busy");
    if (reply && !request->replied)
        publish_reply(request, reply);
    if (has_status && !request->idle)
        publish_status(request, "idle");
    publish_flush(s); /* which may be holding this request's text */

    TAILQ_REMOVE(&s->requests, request, entry);
    s->request_count--;
    s->request_bytes -= request->message->size;
    if (request->stage == STAGE_SENT && request->message->channel != CHANNEL_CONTROL &&
        !message_is(request->message, "kernel_info_request"))
        expiry_touch(s);
    if (request->check)
        policy_cancel(&request->check);
    file_changes_free(&request->files);
    event_free(request->straggler);
    message_release(&request->message);
    buffer_free(&request->route);
    free(request);
    requests_advance(s);
}

void publish_tree(struct supervisor *s, const char *type, const json_t *content)
{
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, content);
    publish_event(s, type, text.data);
}
