/* A branch is filled before anyone can find it, in a folder that a crash would leave as waste. */
#include "kernelhost/snapshots/branch.h"

#include "base/file.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/prepared.h"
#include "kernelhost/gateway/sessions/snapshots.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/directory.h"

#define NOTE "branch_of"

struct branching {
    struct gateway_session *source, *session;
    struct token *token;
    char *name;
    json_t *env;
    struct request *held;
    branch_answer *answer;
    void *context;

    /* The thread's. */
    int sessions;
    struct uuid source_id, id;
    char *snapshot;
    json_t *ancestor;
    bool at_rest, has_workspace, failed;
    struct error err;
};

static void branching_free(struct branching *branching)
{
    share_release_reply(branching->held, NULL);
    session_release(&branching->source);
    token_release(&branching->token);
    json_decref(branching->env);
    json_decref(branching->ancestor);
    free(branching->name);
    free(branching->snapshot);
    free(branching);
}

static int open_in(int sessions, struct uuid id, const char *name, int flags, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", id.text, name);
    if (flags & O_CREAT && file_make_folders(sessions, path, 0700, err) < 0)
        return -1;
    int fd = openat(sessions, path, (flags & ~O_CREAT) | O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_system(err, "cannot open the session's %s", name) : fd;
}

static int fill_folder(const struct branching *b, struct error *err)
{
    int made = O_DIRECTORY | O_CREAT;
    AUTO_CLOSE int journal = open_in(b->sessions, b->source_id, SESSION_JOURNAL, 0, err);
    AUTO_CLOSE int source = open_in(b->sessions, b->source_id, SESSION_SNAPSHOTS, O_DIRECTORY, err);
    if (source < 0)
        return error_because(err, ENOENT, "there is no snapshot \"%s\"", b->snapshot);
    AUTO_CLOSE int store = open_in(b->sessions, b->id, SESSION_SNAPSHOTS, made, err);
    AUTO_CLOSE int workspace =
        b->has_workspace ? open_in(b->sessions, b->id, SESSION_WORKSPACE, made, err) : -1;
    struct branch branch = {{source},
                            {store},
                            journal,
                            workspace,
                            b->snapshot,
                            b->ancestor,
                            b->at_rest ? BRANCH_ORIGIN : NULL};
    return store < 0 || (b->has_workspace && workspace < 0) ||
                   record_mark_unfinished(b->sessions, b->id.text, true, err) < 0 ||
                   branch_fill(&branch, err) < 0
               ? -1
               : record_mark_unfinished(b->sessions, b->id.text, false, err);
}

static void fill(void *argument)
{
    struct branching *branching = argument;
    branching->failed = fill_folder(branching, &branching->err) < 0;
}

static void conclude(void *argument)
{
    struct branching *b = argument;
    struct gateway_session *session = b->session;
    struct create_options options = {.name = b->name, .env = b->env};
    struct request *before = share_act_for(&b->source->tenant->share, b->held);
    if (b->failed)
        session_erase(session, NULL, NULL);
    else
        b->failed = registry_enter(session, b->token, &options, &b->err) < 0;
    if (!b->failed)
        audit_write(session->gateway->audit, "session_branched", b->token, &session->record,
                    json_pack("{sO}", "from", b->ancestor));
    b->answer(b->context, b->failed ? NULL : session, b->failed ? &b->err : NULL);
    share_act_for(&b->source->tenant->share, before);
    branching_free(b);
}

static void start_filling(struct branching *branching)
{
    job_queue_add(&branching->source->tenant->share.long_jobs, fill, conclude, branching);
}

static void on_saved(void *argument, const struct message *reply, const struct error *err)
{
    struct branching *branching = argument;
    if (!err) {
        start_filling(branching);
        return;
    }
    branching->failed = true;
    branching->err = *err;
    snapshot_classify(reply, &branching->err);
    conclude(branching);
}

static json_t *origin_of(const struct gateway_session *source, const char *snapshot)
{
    return json_pack("{ss ss ss?}", "session", source->record.name, "kernel_id",
                     source->record.id.text, "snapshot", snapshot);
}

bool session_is_branch_of(const struct gateway_session *session,
                          const struct gateway_session *source, const char *snapshot)
{
    AUTO_JSON json_t *origin = origin_of(source, snapshot);
    return json_equal(origin, json_object_get(session->record.notes, NOTE));
}

/* An image may hold anything that its session could read, so a branch has the same rights. */
static struct gateway_session *reserve(struct gateway_session *source, const struct token *token,
                                       const struct branch_order *order, struct error *err)
{
    const struct record *record = &source->record;
    struct create_options options = order->options;
    AUTO_JSON json_t *datasets = names_describe(&record->datasets);
    AUTO_JSON json_t *limits = limits_describe(&record->limits);
    if ((options.profile && !same(options.profile, record->profile)) ||
        (options.datasets && !json_equal(options.datasets, datasets))) {
        error_usage(err, "a branch has its source's profile and datasets; leave them out");
        return NULL;
    }
    if (json_is_object(options.limits))
        json_object_update(limits, (json_t *)options.limits);
    options.limits = options.limits && !json_is_object(options.limits) ? options.limits : limits;
    options.profile = record->profile;
    options.datasets = datasets;
    if (!options.env) {
        options.env = record->env;
        options.keep_env = true;
    }
    return registry_reserve(source->gateway, token, &options, !order->at_rest, err);
}

int session_branch(struct gateway_session *source, const struct token *token,
                   const struct branch_order *order, branch_answer *answer, void *context,
                   struct error *err)
{
    if (session_check(source, err) < 0 ||
        (order->snapshot && snapshot_check_name(order->snapshot, err) < 0))
        return -1;
    struct gateway_session *session = reserve(source, token, order, err);
    if (!session)
        return -1;
    json_object_set_new(session->record.notes, NOTE, origin_of(source, order->snapshot));
    json_object_set(session->record.notes, PREPARED_NOTE,
                    json_object_get(source->record.notes, PREPARED_NOTE));
    struct branching *branching = xmalloc(sizeof *branching);
    *branching = (struct branching){
        .source = session_retain(source),
        .session = session,
        .token = token_retain((struct token *)token),
        .name = order->options.name ? xstrdup(order->options.name) : NULL,
        .env = json_deep_copy(order->options.env ? order->options.env : source->record.env),
        .held = share_hold_reply(&source->tenant->share),
        .answer = answer,
        .context = context,
        .sessions = source->gateway->state->sessions,
        .source_id = source->record.id,
        .id = session->record.id,
        .snapshot = xstrdup(order->snapshot ? order->snapshot : SNAPSHOT_BRANCH),
        .ancestor = origin_of(source, order->snapshot),
        .at_rest = order->at_rest,
        .has_workspace = !session->resolved->profile->tenant_folder,
    };
    if (order->snapshot) {
        start_filling(branching);
    } else if (session_ask(source, CHANNEL_SHELL, "snapshot_request",
                           BYTES("{\"for_branch\":true}"), on_saved, branching, err) < 0) {
        session_erase(session, NULL, NULL);
        branching_free(branching);
        return -1;
    }
    return 0;
}
