#include "kernelhost/gateway/sessions/named_execution.h"

#include "base/digest.h"
#include "kernelhost/gateway/sessions/cell_result.h"
#include "kernelhost/gateway/sessions/internal.h"

#define MAX_EVENTS (2 * RESULT_MAX_DATA)
#define MAX_FINISHED (64 * MIB) /* for one tenant */
#define LEAST_WEIGHT (16 * KIB) /* which also bounds how many there are to search */

#define LEFT_OUT "stderr {\"text\":\"\\n[... more output than can be replayed ...]\\n\"}\n"

struct named_execution {
    struct gateway_session *session;
    char *id;
    struct digest code;     /* empty if it was read back */
    struct execution *live; /* NULL once it is done */
    bool begun, listed, cut;
    struct buffer events; /* a line for each: its name, a space and its data */
    struct buffer result;
    struct error *refusal;
    size_t weight; /* its part of the tenant's buffered bytes while it is live */
    LIST_HEAD(, follower) followers;

    /* Until the journal has been searched. */
    named_execution_found *found;
    void *context;

    LIST_ENTRY(named_execution) siblings; /* while `listed` */
    TAILQ_ENTRY(named_execution) finished;
};

static struct named_execution *look_up(const struct gateway_session *session, const char *id)
{
    struct named_execution *execution;
    LIST_FOREACH (execution, &session->executions, siblings)
        if (same(execution->id, id))
            break;
    return execution;
}

static struct named_execution *named_execution_new(struct gateway_session *session, const char *id)
{
    struct named_execution *execution = xmalloc(sizeof *execution);
    *execution = (struct named_execution){session_retain(session), xstrdup(id)};
    return execution;
}

static void named_execution_free(struct named_execution *execution)
{
    if (execution->listed)
        LIST_REMOVE(execution, siblings);
    session_release(&execution->session);
    buffer_free(&execution->events);
    buffer_free(&execution->result);
    free(execution->refusal);
    free(execution->id);
    free(execution);
}

static void list(struct named_execution *execution)
{
    execution->listed = !look_up(execution->session, execution->id);
    if (execution->listed)
        LIST_INSERT_HEAD(&execution->session->executions, execution, siblings);
}

static size_t finished_weight(const struct named_execution *execution)
{
    return MAX(execution->events.size + execution->result.size, LEAST_WEIGHT);
}

static void forget(struct named_execution *execution)
{
    struct tenant *tenant = execution->session->tenant;
    TAILQ_REMOVE(&tenant->finished, execution, finished);
    tenant->finished_weight -= finished_weight(execution);
    named_execution_free(execution);
}

void executions_forget(struct gateway_session *session)
{
    for (struct named_execution *execution = LIST_FIRST(&session->executions), *following;
         execution; execution = following) {
        following = LIST_NEXT(execution, siblings);
        if (!execution->live)
            forget(execution);
    }
}

static void keep(struct named_execution *execution)
{
    struct tenant *tenant = execution->session->tenant;
    tenant->finished_weight += finished_weight(execution);
    for (struct named_execution *oldest = TAILQ_FIRST(&tenant->finished), *following;
         oldest && tenant->finished_weight > MAX_FINISHED; oldest = following) {
        following = TAILQ_NEXT(oldest, finished);
        forget(oldest);
    }
    TAILQ_INSERT_TAIL(&tenant->finished, execution, finished);
}

/* False if the tenant is then past its limit. */
static bool charge(struct named_execution *execution, size_t size)
{
    struct share *share = &execution->session->tenant->share;
    execution->weight += size;
    share->buffered += size;
    return share->buffered <= SHARE_MAX_BUFFERED;
}

static void on_output(void *context, const struct message *message)
{
    struct named_execution *execution = context;
    AUTO_BUFFER struct buffer data = {0};
    const char *name = result_write_event(&data, message);
    if (!execution->cut) {
        execution->cut = execution->events.size > MAX_EVENTS || !charge(execution, data.size);
        if (execution->cut)
            buffer_add_text(&execution->events, LEFT_OUT);
        else
            buffer_printf(&execution->events, "%s %s\n", name, data.data);
    }
    struct follower *follower;
    LIST_FOREACH (follower, &execution->followers, next)
        if (follower->event)
            follower->event(follower, bytes_of(name), buffer_view(&data));
}

static void tell_found(struct named_execution *execution)
{
    named_execution_found *found = TAKE(execution->found);
    if (found && !execution->refusal)
        list(execution);
    if (found)
        found(execution->context, execution->refusal ? NULL : execution, execution->refusal);
}

static void on_begun(void *context)
{
    struct named_execution *execution = context;
    execution->begun = true;
    tell_found(execution);
}

static void tell_done(const struct named_execution *execution, struct follower *follower)
{
    follower->done(follower, named_execution_result(execution), execution->refusal);
}

static void on_done(void *context, struct bytes result, const struct error *err)
{
    struct named_execution *execution = context;
    execution->live = NULL;
    execution->session->tenant->share.buffered -= execution->weight;
    if (err)
        *(execution->refusal = xmalloc(sizeof *err)) = *err;
    else
        buffer_add_bytes(&execution->result, result);
    tell_found(execution);
    for (struct follower *follower; (follower = LIST_FIRST(&execution->followers));) {
        LIST_REMOVE(follower, next);
        tell_done(execution, follower);
    }
    if (execution->listed && !execution->session->deleted)
        keep(execution);
    else
        named_execution_free(execution);
}

static const struct execution_handlers HANDLERS = {
    .output = on_output, .begun = on_begun, .done = on_done};

struct named_execution *named_execution_start(struct gateway_session *session,
                                              const struct cell_order *order, struct error *err)
{
    struct digest code = digest_of(order->code);
    struct named_execution *execution = look_up(session, order->id);
    if (execution && !execution->live && (execution->refusal || !*execution->code.text))
        forget(TAKE(execution)); /* the supervisor will say */
    if (execution && *execution->code.text && !same(execution->code.text, code.text)) {
        error_because(err, EEXIST, "the id \"%s\" was used before, with other code", order->id);
        return NULL;
    }
    if (execution)
        return execution;
    execution = named_execution_new(session, order->id);
    execution->code = code;
    if (!(execution->live = execution_start(session, order, &HANDLERS, execution, err))) {
        named_execution_free(execution);
        return NULL;
    }
    charge(execution, 2 * order->code.size); /* no request may be left to answer for it */
    list(execution);
    return execution;
}

void named_execution_find(struct gateway_session *session, const char *id,
                          const atomic_bool *unwanted, named_execution_found *found, void *context)
{
    struct named_execution *execution = look_up(session, id);
    if (execution) {
        found(context, execution->refusal ? NULL : execution, execution->refusal);
        return;
    }
    execution = named_execution_new(session, id);
    execution->found = found;
    execution->context = context;
    execution->live = execution_recall(session, id, unwanted, &HANDLERS, execution);
}

const char *named_execution_status(const struct named_execution *execution)
{
    if (!execution->live)
        return "done";
    return execution->begun ? "running" : "queued";
}

struct bytes named_execution_result(const struct named_execution *execution)
{
    return execution->result.size ? buffer_view(&execution->result) : NO_BYTES;
}

void named_execution_cancel(struct named_execution *execution)
{
    if (execution->live)
        execution_interrupt(execution->live);
}

void named_execution_follow(struct named_execution *execution, struct follower *follower)
{
    for (struct bytes rest = buffer_view(&execution->events), line, name;
         follower->event && bytes_split(&rest, '\n', &line) && bytes_split(&line, ' ', &name);)
        follower->event(follower, name, line);
    if (execution->live)
        LIST_INSERT_HEAD(&execution->followers, follower, next);
    else
        tell_done(execution, follower);
}

void named_execution_unfollow(struct follower *follower)
{
    LIST_REMOVE(follower, next);
}
