#include "kernelhost/gateway/sessions/recall.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/session/journal.h"

#define PIECE MIB
#define INTERVAL 0.25 /* between looks at a journal that is still growing */

struct recall {
    struct gateway_session *session;
    session_listener *hear;
    void (*caught_up)(void *context);
    void *context;
    bool was_running; /* when the last look began */

    /* The thread's while it looks. */
    const atomic_bool *unwanted; /* or NULL */
    int journal;
    char *id;
    char *message_id; /* of the request, once it is found */
    uint64_t offset;  /* of the last record that was seen */
    bool more, replied;
    struct message_queue heard;
};

static bool visit(void *context, struct message *message, uint64_t offset)
{
    struct recall *recall = context;
    bool is_gap = message_is(message, "journal_gap");
    if (offset == recall->offset && recall->message_id)
        return true;
    if (!recall->message_id && message_is(message, "execute_request") &&
        scan_equals(message_extra(message, "execution"), recall->id))
        recall->message_id = bytes_dup(message->id);
    if (!is_gap)
        recall->offset = offset;
    if (recall->message_id && (is_gap || bytes_is(message->id, recall->message_id) ||
                               bytes_is(message->parent_id, recall->message_id))) {
        message_queue_push(&recall->heard, message);
        recall->replied = message_is(message, "execute_reply");
    }
    recall->more = recall->heard.size >= PIECE;
    return !recall->more && !recall->replied && !(recall->unwanted && *recall->unwanted);
}

static void look(void *job)
{
    struct recall *recall = job;
    struct error err;
    recall->more = false;
    if (recall->journal >= 0)
        journal_read(recall->journal, recall->offset, visit, recall, &err);
}

static void recall_free(struct recall *recall)
{
    message_queue_free(&recall->heard);
    close_fd(&recall->journal);
    session_release(&recall->session);
    free(recall->id);
    free(recall->message_id);
    free(recall);
}

static void on_looked(void *job);

static void start_look(UNUSED int fd, UNUSED short what, void *argument)
{
    struct recall *recall = argument;
    const struct gateway_session *session = recall->session;
    recall->was_running = session->state == SESSION_BUSY || session->state == SESSION_STARTING;
    job_queue_add(&session->tenant->share.long_jobs, look, on_looked, recall);
}

static void on_looked(void *job)
{
    struct recall *recall = job;
    const struct gateway *gateway = recall->session->gateway;
    bool over = false;
    while (!over && recall->heard.count) {
        AUTO_MESSAGE struct message *message = message_queue_pop(&recall->heard);
        over = recall->hear(recall->context, message);
    }
    if (over) {
        recall_free(recall);
    } else if (recall->more) {
        start_look(-1, 0, recall);
    } else if (recall->message_id && recall->was_running && !gateway->stopping) {
        recall->unwanted = NULL;
        recall->caught_up(recall->context);
        struct timeval interval = timeval_of(INTERVAL);
        event_base_once(gateway->loop, -1, EV_TIMEOUT, start_look, recall, &interval);
    } else {
        recall->hear(recall->context, NULL);
        recall_free(recall);
    }
}

void session_recall(struct gateway_session *session, const char *id, const atomic_bool *unwanted,
                    session_listener *hear, void (*caught_up)(void *context), void *context)
{
    struct error err;
    struct recall *recall = xmalloc(sizeof *recall);
    *recall = (struct recall){
        .session = session_retain(session),
        .hear = hear,
        .caught_up = caught_up,
        .context = context,
        .unwanted = unwanted,
        .journal = session_open_file(session, SESSION_JOURNAL, O_RDONLY, &err),
        .id = xstrdup(id),
    };
    start_look(-1, 0, recall);
}
