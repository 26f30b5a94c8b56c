#include "kernelhost/gateway/sessions/snapshots.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/json_view.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/snapshots/store.h"

struct call {
    struct gateway_session *session;
    struct token *token;
    const char *event; /* for the audit log, or NULL */
    char *id;
    snapshot_answer *answer;
    void *context;

    /* The thread's. */
    int store;
    json_t *result;
    struct error err;
};

static struct call *call_new(struct gateway_session *session, const struct token *token,
                             const char *event, const char *id, snapshot_answer *answer,
                             void *context)
{
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){session_retain(session),
                          token ? token_retain((struct token *)token) : NULL,
                          event,
                          id ? xstrdup(id) : NULL,
                          answer,
                          context,
                          .store = -1};
    return call;
}

static void call_free(struct call *call)
{
    session_release(&call->session);
    token_release(&call->token);
    close_fd(&call->store);
    json_decref(call->result);
    free(call->id);
    free(call);
}

static void conclude(void *argument)
{
    struct call *call = argument;
    if (call->result && call->event)
        audit_write(call->session->gateway->audit, call->event, call->token, &call->session->record,
                    json_pack("{ss}", "snapshot", call->id));
    call->answer(call->context, call->result, call->result ? NULL : &call->err);
    call_free(call);
}

int snapshot_check_name(const char *id, struct error *err)
{
    return snapshot_name_valid(id)
               ? 0
               : error_usage(err, "that cannot be a snapshot's id: " SNAPSHOT_NAME_RULE);
}

void snapshot_classify(const struct message *reply, struct error *err)
{
    static const struct {
        const char *name;
        int number;
    } KINDS[] = {{"NotFound", ENOENT}, {"QuotaExceeded", EDQUOT}, {"Failed", 0}};
    for (size_t i = 0; reply && i < COUNT_OF(KINDS); i++)
        if (scan_equals(message_field(reply, "ename"), KINDS[i].name))
            err->number = KINDS[i].number;
}

static void on_reply(void *argument, const struct message *reply, const struct error *err)
{
    struct call *call = argument;
    AUTO_BUFFER struct buffer strict = {0};
    if (err) {
        call->err = *err;
        snapshot_classify(reply, &call->err);
    } else {
        scan_add_strict(&strict, reply->parts[PART_CONTENT], false);
        call->result = tree_parse(buffer_view(&strict), &call->err);
        json_object_del(call->result, "status");
    }
    if (reply && message_is(reply, "restore_reply")) {
        json_object_del(call->result, "id");
        uploads_measure_again(call->session);
    }
    call->session->last_activity = clock_wall();
    conclude(call);
}

static int ask(struct call *call, const char *type, struct error *err)
{
    AUTO_JSON json_t *question = json_pack("{ss*}", "id", call->id);
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, question);
    if (session_ask(call->session, CHANNEL_SHELL, type, buffer_view(&content), on_reply, call,
                    err) == 0)
        return 0;
    call_free(call);
    return -1;
}

int session_snapshot(struct gateway_session *session, const struct token *token, const char *id,
                     snapshot_answer *answer, void *context, struct error *err)
{
    struct uuid made = uuid_new();
    id = id ? id : made.text;
    return snapshot_check_name(id, err) < 0
               ? -1
               : ask(call_new(session, token, "snapshot_saved", id, answer, context),
                     "snapshot_request", err);
}

int session_restore(struct gateway_session *session, const struct token *token, const char *id,
                    snapshot_answer *answer, void *context, struct error *err)
{
    return snapshot_check_name(id, err) < 0
               ? -1
               : ask(call_new(session, token, "snapshot_restored", id, answer, context),
                     "restore_request", err);
}

int session_variables(struct gateway_session *session, snapshot_answer *answer, void *context,
                      struct error *err)
{
    if (session->resolved && session->resolved->engine != ENGINE_PYTHON)
        return error_because(err, EEXIST, "only the Python engine lists its variables");
    return ask(call_new(session, NULL, NULL, NULL, answer, context), "variables_request", err);
}

static void list(void *argument)
{
    struct call *call = argument;
    json_t *found = call->store < 0 ? json_array() : store_list(call->store, &call->err);
    call->result = found ? json_pack("{so}", "snapshots", found) : NULL;
}

static void erase(void *argument)
{
    struct call *call = argument;
    struct store store = {call->store};
    if (call->store < 0)
        error_because(&call->err, ENOENT, "there is no snapshot \"%s\"", call->id);
    else if (store_lock(&store, &call->err) == 0 && store_remove(&store, call->id, &call->err) == 0)
        call->result = json_object();
    store_unlock(&store);
}

/* A session of the released version, or one that has never run, has no store. */
static int work_on_store(struct call *call, job_step *work, struct job_queue *queue,
                         struct error *err)
{
    call->store = session_open_file(call->session, SESSION_SNAPSHOTS, O_RDONLY | O_DIRECTORY, err);
    if (call->store < 0 && (err->number != ENOENT || call->session->deleted)) {
        call_free(call);
        return -1;
    }
    job_queue_add(queue, work, conclude, call);
    return 0;
}

int session_list_snapshots(struct gateway_session *session, snapshot_answer *answer, void *context,
                           struct error *err)
{
    return work_on_store(call_new(session, NULL, NULL, NULL, answer, context), list,
                         &session->tenant->share.short_jobs, err);
}

int session_delete_snapshot(struct gateway_session *session, const struct token *token,
                            const char *id, snapshot_answer *answer, void *context,
                            struct error *err)
{
    return snapshot_check_name(id, err) < 0
               ? -1
               : work_on_store(call_new(session, token, "snapshot_deleted", id, answer, context),
                               erase, &session->tenant->share.long_jobs, err);
}
