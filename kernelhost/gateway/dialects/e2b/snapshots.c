/*
 * Forks and snapshots. A fork is a branch. E2B's snapshot outlives its sandbox, so it is a branch
 * too, at rest and with a note of its own, and a sandbox that starts from it is a branch of that.
 */
#include "kernelhost/gateway/sessions/snapshots.h"

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define NOTE "e2b_snapshot" /* {sandbox, name?} */
#define TAG ":default"
#define MAX_FORKS 100

static const json_t *note_of(const struct gateway_session *session)
{
    return session ? json_object_get(session->record.notes, NOTE) : NULL;
}

static char *without_tag(const char *name)
{
    return xstrndup(name, strlen(name) - (ends_with(name, TAG) ? strlen(TAG) : 0));
}

static bool is_called(const struct gateway_session *snapshot, const char *name)
{
    AUTO_FREE char *plain = without_tag(name);
    const char *own = tree_string(note_of(snapshot), "name", NULL);
    return own && same(own, plain);
}

struct gateway_session *snapshot_find(const struct request *request, const char *name)
{
    AUTO_FREE char *id = without_tag(name);
    struct gateway_session *found = registry_find(request->gateway, request->token, id);
    if (note_of(found))
        return found;
    const struct tenant *tenant = tenants_get(request->gateway->tenants, request->token->tenant);
    for (size_t i = tenant->session_count; i > 0; i--)
        if (is_called(tenant->sessions[i - 1], name) &&
            registry_may_use(request->token, tenant->sessions[i - 1]))
            return tenant->sessions[i - 1];
    return NULL;
}

static json_t *describe(const struct gateway_session *snapshot)
{
    const char *name = tree_string(note_of(snapshot), "name", NULL);
    return json_pack("{ss+ s[o*]}", "snapshotID", snapshot->record.id.text, TAG, "names",
                     name ? json_pack("s+", name, TAG) : NULL);
}

/* The running sandbox that the path names. NULL means that the request was refused. */
static struct gateway_session *source_of(struct request *request)
{
    struct gateway_session *sandbox = sandbox_named(request);
    if (!sandbox || !sandbox_is_paused(sandbox))
        return sandbox;
    request_refuse(request, 409, "paused", "The sandbox is paused; connect to it first.");
    return NULL;
}

struct saving {
    struct request *request;
    json_t *note;
};

static void on_saved(void *context, struct gateway_session *snapshot, const struct error *err)
{
    AUTO_FREE struct saving *saving = context;
    AUTO_JSON json_t *note = saving->note;
    struct error failure;
    if (!err && session_note(snapshot, NOTE, TAKE(note), &failure) == 0) {
        request_reply_json(saving->request, 201, describe(snapshot));
        return;
    }
    if (snapshot)
        registry_delete(snapshot, saving->request->token, NULL, NULL);
    request_fail(saving->request, err ? err : &failure);
}

void snapshots_create(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? source_of(request) : NULL;
    if (!sandbox)
        return;
    AUTO_FREE char *name = without_tag(tree_string(body, "name", ""));
    struct saving *saving = xmalloc(sizeof *saving);
    *saving = (struct saving){request, json_pack("{ss ss*}", "sandbox", sandbox->record.id.text,
                                                 "name", *name ? name : NULL)};
    struct error err;
    if (session_branch(sandbox, request->token, &(struct branch_order){.at_rest = true}, on_saved,
                       saving, &err) < 0)
        on_saved(saving, NULL, &err);
}

static bool matches(const struct request *request, const struct gateway_session *session)
{
    const char *sandbox = request_query(request, "sandboxID"),
               *name = request_query(request, "name");
    return note_of(session) && (!name || is_called(session, name)) &&
           (!sandbox || same(sandbox, tree_string(note_of(session), "sandbox", "")));
}

void snapshots_list(struct request *request)
{
    reply_with_page(request, matches, describe);
}

void snapshots_delete(struct request *request)
{
    struct gateway_session *snapshot = snapshot_find(request, request->captures[0]);
    if (snapshot)
        sandboxes_erase(request, snapshot);
    else
        request_refuse(request, 404, "not_found", "There is no snapshot %.128s.",
                       request->captures[0]);
}

/* The source is saved once, as `origin`, however many forks are asked for. */
struct forking {
    struct request *request;
    json_t *note, *results;
    size_t count;
    struct gateway_session *origin; /* retained */
};

static void conclude(struct forking *forking, const struct error *err)
{
    if (forking->origin && !forking->origin->deleted)
        registry_delete(forking->origin, forking->request->token, NULL, NULL);
    if (err)
        request_fail(forking->request, err);
    else
        request_reply_json(forking->request, 201, TAKE(forking->results));
    session_release(&forking->origin);
    json_decref(forking->results);
    json_decref(forking->note);
    free(forking);
}

static void fork_next(struct forking *forking);

static void on_forked(void *context, struct gateway_session *fork, const struct error *err)
{
    struct forking *forking = context;
    struct error failure;
    json_t *sandbox = err ? NULL : sandboxes_adopt(forking->request, fork, forking->note, &failure);
    err = err ? err : &failure;
    json_array_append_new(forking->results,
                          sandbox ? json_pack("{so}", "sandbox", sandbox)
                                  : json_pack("{s{si so}}", "error", "code",
                                              err->number == EAGAIN ? 429 : 500, "message",
                                              tree_text(bytes_of(err->text))));
    fork_next(forking);
}

static void fork_next(struct forking *forking)
{
    struct error err;
    struct request *request = forking->request;
    if (json_array_size(forking->results) == forking->count || *request_abandoned(request))
        conclude(forking, NULL);
    else if (session_branch(forking->origin, request->token, &(struct branch_order){BRANCH_ORIGIN},
                            on_forked, forking, &err) < 0)
        on_forked(forking, NULL, &err);
}

static void on_origin_saved(void *context, struct gateway_session *origin, const struct error *err)
{
    struct forking *forking = context;
    if (err) {
        conclude(forking, err);
        return;
    }
    forking->origin = session_retain(origin);
    fork_next(forking);
}

void sandboxes_fork(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? source_of(request) : NULL;
    if (!sandbox)
        return;
    const json_t *count = json_object_get(body, "count");
    struct forking *forking = xmalloc(sizeof *forking);
    *forking = (struct forking){request, json_copy(sandbox_note(sandbox)), json_array(),
                                count ? (size_t)json_integer_value(count) : 1};
    struct error err;
    error_usage(&err, "\"count\" must be from 1 to %d", MAX_FORKS);
    if (forking->count < 1 || forking->count > MAX_FORKS ||
        note_timeout(forking->note, body, &err) < 0 ||
        session_branch(sandbox, request->token, &(struct branch_order){.at_rest = true},
                       on_origin_saved, forking, &err) < 0)
        conclude(forking, &err);
}
