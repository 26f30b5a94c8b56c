#include "kernelhost/state/running_sessions.h"

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/privileged/launcher.h"
#include "protocol/link.h"

#define DESCRIBE_PATIENCE 2.0
#define STOP_PATIENCE 30.0

static int compare(const void *a, const void *b)
{
    const struct record *first = a, *second = b;
    int order = strcmp(first->tenant, second->tenant);
    return order ? order : strcmp(first->name, second->name);
}

int roll_call(const struct state *state, struct roll *roll, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (file_list(state->sessions, ".", &ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        struct record record = {0};
        AUTO_CLOSE int socket = -1;
        if (record_read(state->sessions, ids.items[i], &record, err) == 0 &&
            (socket = session_connect(state->sessions, ids.items[i], err)) >= 0)
            *APPEND(roll->records, roll->count) = record;
        else
            record_free(&record);
    }
    if (roll->count)
        qsort(roll->records, roll->count, sizeof *roll->records, compare);
    return 0;
}

void roll_free(struct roll *roll)
{
    while (roll->count)
        record_free(&roll->records[--roll->count]);
    free_pointer(&roll->records);
}

struct visit {
    struct event_base *loop;
    struct message *description;
    bool closed;
};

static void on_message(void *owner, struct message *message)
{
    struct visit *visit = owner;
    if (message_is(message, "describe_reply") && !visit->description) {
        visit->description = message_retain(message);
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
                              const char *type, double patience, struct error *err)
{
    static const struct link_handlers HANDLERS = {.message = on_message, .closed = on_closed};
    int socket = session_connect(state->sessions, record->id.text, err);
    if (socket < 0)
        return (struct visit){.closed = err->number == ECONNREFUSED || err->number == ENOENT};
    struct visit visit = {event_base_new()};
    struct link *link = link_new(visit.loop, socket, &HANDLERS, &visit);
    AUTO_MESSAGE struct message *request =
        message_make(CHANNEL_HOST, type, "command", NULL, BYTES("{}"));
    link_send(link, request);
    struct timeval wait = timeval_of(patience);
    event_base_loopexit(visit.loop, &wait);
    event_base_dispatch(visit.loop);
    link_free(&link);
    event_base_free(TAKE(visit.loop));
    error_set(err, "the session \"%s\" does not answer", record->name);
    return visit;
}

struct message *roll_describe(const struct state *state, const struct record *record,
                              struct error *err)
{
    return pay_visit(state, record, "describe", DESCRIBE_PATIENCE, err).description;
}

int roll_stop(const struct state *state, const struct record *record, struct error *err)
{
    return pay_visit(state, record, "stop", STOP_PATIENCE, err).closed ? 0 : -1;
}
