#include "kernelhost/state/running_sessions.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/session/folder.h"
#include "protocol/link.h"

#define DESCRIBE_TIMEOUT 2.0
#define STOP_TIMEOUT 30.0
#define HIBERNATE_TIMEOUT 600.0

static int compare(const void *a, const void *b)
{
    const struct record *first = a, *second = b;
    int order = strcmp(first->tenant, second->tenant);
    return order ? order : strcmp(first->name, second->name);
}

int running_sessions_find(const struct state *state, struct running_sessions *running,
                          struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (file_list(state->sessions, ".", &ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.items[i];
        AUTO_CLOSE int socket = uuid_valid(id) ? session_connect(state->sessions, id, err) : -1;
        if (socket >= 0 && !record_folder_is_waste(state->sessions, id))
            *APPEND(running->records, running->count) = record_read(state->sessions, id);
    }
    if (running->count)
        qsort(running->records, running->count, sizeof *running->records, compare);
    return 0;
}

void running_sessions_free(struct running_sessions *running)
{
    while (running->count)
        record_free(&running->records[--running->count]);
    free_pointer(&running->records);
}

struct visit {
    struct event_base *loop;
    struct message *description;
    char *refusal;
    bool closed;
};

static void on_message(void *owner, struct message *message)
{
    struct visit *visit = owner;
    if (message_is(message, "describe_reply") && !visit->description) {
        visit->description = message_retain(message);
        event_base_loopbreak(visit->loop);
    } else if (message_is(message, "hibernate_reply") && !visit->refusal &&
               (visit->refusal = scan_dup(message_field(message, "evalue")))) {
        event_base_loopbreak(visit->loop);
    }
}

static void on_closed(void *owner, UNUSED const struct error *err)
{
    struct visit *visit = owner;
    visit->closed = true;
    event_base_loopbreak(visit->loop);
}

static struct visit pay_visit(const struct state *state, const struct record *record,
                              const char *type, struct bytes content, double timeout,
                              struct error *err)
{
    static const struct link_handlers HANDLERS = {.message = on_message, .closed = on_closed};
    int socket = session_connect(state->sessions, record->id.text, err);
    if (socket < 0)
        return (struct visit){.closed = err->number == ECONNREFUSED || err->number == ENOENT};
    struct visit visit = {event_base_new()};
    struct link *link = link_new(visit.loop, socket, &HANDLERS, &visit);
    AUTO_MESSAGE struct message *request =
        message_make(CHANNEL_HOST, type, "command", NULL, content);
    link_send(link, request);
    struct timeval wait = timeval_of(timeout);
    event_base_loopexit(visit.loop, &wait);
    event_base_dispatch(visit.loop);
    link_free(&link);
    event_base_free(TAKE(visit.loop));
    error_set(err, "the session \"%s\" does not answer", record->name);
    return visit;
}

struct message *running_sessions_describe(const struct state *state, const struct record *record,
                                          struct error *err)
{
    return pay_visit(state, record, "describe", BYTES("{}"), DESCRIBE_TIMEOUT, err).description;
}

int running_sessions_stop(const struct state *state, const struct record *record, bool hibernate,
                          struct error *err)
{
    struct visit rest = {0};
    if (hibernate)
        rest = pay_visit(state, record, "hibernate", BYTES("{\"always\":true}"), HIBERNATE_TIMEOUT,
                         err);
    AUTO_FREE char *refusal = rest.refusal;
    if (!rest.closed && !pay_visit(state, record, "stop", BYTES("{}"), STOP_TIMEOUT, err).closed)
        return -1;
    return refusal ? error_set(err, "\"%s\" was stopped without saving its variables: %s",
                               record->name, refusal)
                   : 0;
}
