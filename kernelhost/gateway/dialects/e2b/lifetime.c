/* A sandbox runs until its deadline, and then ends or is paused. */
#include "base/clock.h"
#include "base/log.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define NOTE "e2b"
#define LEAST_AFTER_RESUMING 300.0 /* seconds, for one that resumes by itself */

static const struct timeval SWEEP_INTERVAL = {1};

json_t *sandbox_note(const struct gateway_session *session)
{
    return session ? json_object_get(session->record.notes, NOTE) : NULL;
}

static bool has_flag(const struct gateway_session *sandbox, const char *key)
{
    return json_is_true(json_object_get(sandbox_note(sandbox), key));
}

bool sandbox_is_paused(const struct gateway_session *sandbox)
{
    return has_flag(sandbox, "paused");
}

double sandbox_deadline(const struct gateway_session *sandbox)
{
    return json_number_value(json_object_get(sandbox_note(sandbox), "deadline"));
}

struct live_sandbox *sandbox_live(struct sandboxes *all, const struct gateway_session *sandbox)
{
    struct live_sandbox *each;
    LIST_FOREACH (each, &all->live, peers)
        if (each->session == sandbox)
            break;
    return each;
}

static void enlist(struct sandboxes *all, struct gateway_session *sandbox)
{
    struct live_sandbox *entry = xmalloc(sizeof *entry);
    *entry = (struct live_sandbox){.session = session_retain(sandbox),
                                   .due = sandbox_deadline(sandbox),
                                   .sampled = sandbox->record.created};
    LIST_INSERT_HEAD(&all->live, entry, peers);
}

static void forget(struct live_sandbox *entry)
{
    LIST_REMOVE(entry, peers);
    session_release(&entry->session);
    free(entry);
}

int sandbox_amend(struct sandboxes *all, struct gateway_session *sandbox, json_t *changes,
                  struct error *err)
{
    json_object_update_missing(changes, sandbox_note(sandbox));
    if (session_note(sandbox, NOTE, changes, err) < 0)
        return -1;
    struct live_sandbox *entry = sandbox_live(all, sandbox);
    if (entry)
        forget(entry);
    if (!sandbox_is_paused(sandbox))
        enlist(all, sandbox);
    return 0;
}

static void on_sweep(UNUSED int fd, UNUSED short what, void *state)
{
    struct sandboxes *all = state;
    double now = clock_wall();
    for (struct live_sandbox *each = LIST_FIRST(&all->live), *next; each; each = next) {
        next = LIST_NEXT(each, peers);
        struct gateway_session *sandbox = each->session;
        struct error err;
        if (sandbox->deleted)
            forget(each);
        else if (now < each->due)
            continue;
        else if (!has_flag(sandbox, "auto_pause"))
            registry_delete(sandbox, NULL, NULL, NULL);
        else if (sandbox_pause(all, sandbox, !has_flag(sandbox, "files_only"), NULL, &err) < 0)
            log_warning(sandbox->record.id.text, "cannot pause the sandbox: %s", err.text);
    }
}

void *sandboxes_start(struct gateway *gateway)
{
    struct sandboxes *all = xcalloc(1, sizeof *all);
    all->sweep = event_new(gateway->loop, -1, EV_PERSIST, on_sweep, all);
    event_add(all->sweep, &SWEEP_INTERVAL);
    const struct tenant *tenant;
    STAILQ_FOREACH(tenant, &gateway->tenants->all, next)
    for (size_t i = 0; i < tenant->session_count; i++)
        if (sandbox_note(tenant->sessions[i]) && !sandbox_is_paused(tenant->sessions[i]))
            enlist(all, tenant->sessions[i]);
    return all;
}

void sandboxes_stop(void *state)
{
    AUTO_FREE struct sandboxes *all = state;
    for (struct live_sandbox *each = LIST_FIRST(&all->live), *next; each; each = next) {
        next = LIST_NEXT(each, peers);
        forget(each);
    }
    event_free(all->sweep);
}

static int resume_by_itself(struct sandboxes *all, struct gateway_session *sandbox,
                            struct error *err)
{
    double timeout = json_number_value(json_object_get(sandbox_note(sandbox), "timeout"));
    json_t *later =
        json_pack("{sf}", "deadline", clock_wall() + MAX(timeout, LEAST_AFTER_RESUMING));
    return sandbox_amend(all, sandbox, later, err) < 0 ? -1 : sandbox_resume(all, sandbox, err);
}

static bool has_expired_signature(const struct request *request)
{
    const char *expiry = request_query(request, "signature_expiration");
    return expiry && strtod(expiry, NULL) < clock_wall();
}

/* The SDKs take a 502 that says "was not found" to mean that the sandbox is not running. */
struct gateway_session *sandbox_of(struct request *request)
{
    bool is_signed = same(request->path, "/files") && request->captures[0];
    const char *id = is_signed ? request->captures[0] : request_header(request, "E2b-Sandbox-Id");
    struct gateway_session *sandbox =
        id ? registry_find(request->gateway, request->token, id) : NULL;
    struct error err;
    if (is_signed && has_expired_signature(request))
        request_reply_json(
            request, 401,
            json_pack("{si ss}", "code", 401, "message", "signature is already expired"));
    else if (!sandbox_note(sandbox))
        request_refuse(request, 502, "not_running", "The sandbox was not found");
    else if (sandbox_is_paused(sandbox) && !has_flag(sandbox, "auto_resume"))
        request_refuse(request, 502, "not_running",
                       "The sandbox was not found running: it is paused, and connect resumes it");
    else if (sandbox_is_paused(sandbox) &&
             resume_by_itself(request->dialect_state, sandbox, &err) < 0)
        request_fail(request, &err);
    else
        return sandbox;
    return NULL;
}

struct gateway_session *sandbox_named(struct request *request)
{
    const char *id = request->captures[0];
    struct gateway_session *sandbox = registry_find(request->gateway, request->token, id);
    if (sandbox_note(sandbox))
        return sandbox;
    request_refuse(request, 404, "not_found", "There is no sandbox %.128s.", id);
    return NULL;
}
