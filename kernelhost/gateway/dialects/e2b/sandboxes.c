#include <math.h>

#include "base/clock.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"
#include "kernelhost/gateway/sessions/snapshots.h"

#define MAX_KEYS 4 /* whose signed addresses are recognised */
#define DEFAULT_TIMEOUT 300.0
#define MAX_TIMEOUT (365 * 86400.0)

/* The SDKs choose their calls by this. It is the first with streamed uploads. */
#define ENVD_VERSION "0.6.2"

/* An SDK that ignores E2B_SANDBOX_URL sends code to this domain, and without one to E2B's own. */
#define NOWHERE "upgrade-the-e2b-sdk.invalid"

/* The SDKs' own templates, which stand for the default profile. Any other names a profile
 * or a snapshot. */
static const char *const USUAL_TEMPLATES[] = {"code-interpreter-v1", "base"};

/* Ignoring one of these would leave a sandbox other than the one that was asked for. */
static const char *const UNSUPPORTED_OPTIONS[] = {"mcp", "network", "iam", "volumeMounts"};

json_t *sandboxes_describe(const struct gateway_session *sandbox)
{
    const struct quota *quota = &sandbox->record.limits.quota;
    return json_pack(
        "{ss ss ss ss sO* ss ss ss ss sI sI sI s{ss sb}}", "sandboxID", sandbox->record.id.text,
        "domain", NOWHERE, "clientID", "kernelhost", "templateID",
        tree_string(sandbox_note(sandbox), "template", ""), "metadata",
        json_object_get(sandbox_note(sandbox), "metadata"), "envdVersion", ENVD_VERSION, "state",
        sandbox_is_paused(sandbox) ? "paused" : "running", "startedAt",
        timestamp_of(sandbox->record.created).text, "endAt",
        timestamp_of(sandbox_deadline(sandbox)).text, "cpuCount", (json_int_t)ceil(quota->cpus),
        "memoryMB", (json_int_t)(quota->memory / MIB), "diskSizeMB",
        (json_int_t)(quota->disk / MIB), "lifecycle", "onTimeout",
        json_is_true(json_object_get(sandbox_note(sandbox), "auto_pause")) ? "pause" : "kill",
        "autoResume", json_is_true(json_object_get(sandbox_note(sandbox), "auto_resume")));
}

static json_t *describe_with_access(const struct request *request,
                                    const struct gateway_session *sandbox)
{
    AUTO_FREE char *access = access_token_for(request->token, sandbox);
    json_t *body = sandboxes_describe(sandbox);
    json_object_update_new(
        body, json_pack("{ss ss}", "envdAccessToken", access, "trafficAccessToken", access));
    return body;
}

static int read_timeout(const json_t *body, double *seconds, struct error *err)
{
    const json_t *timeout = json_object_get(body, "timeout");
    bool given = timeout && !json_is_null(timeout);
    if (given && (!json_is_number(timeout) || json_number_value(timeout) < 0))
        return error_usage(err, "\"timeout\" must be a number of seconds");
    *seconds = given ? MIN(json_number_value(timeout), MAX_TIMEOUT) : DEFAULT_TIMEOUT;
    return 0;
}

static const char *unsupported_option(const json_t *body, const struct resolved_profile *resolved)
{
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED_OPTIONS); i++) {
        json_t *value = json_object_get(body, UNSUPPORTED_OPTIONS[i]);
        /* No traffic reaches a sandbox without a token in any case. */
        size_t met = json_is_false(json_object_get(value, "allowPublicTraffic"));
        if (json_object_size(value) > met || json_array_size(value))
            return UNSUPPORTED_OPTIONS[i];
    }
    if (json_is_false(json_object_get(body, "allow_internet_access")) &&
        resolved->profile->allowed_hosts.count)
        return "allow_internet_access=false, on a profile that allows some hosts,";
    return NULL;
}

int note_timeout(json_t *note, const json_t *body, struct error *err)
{
    double timeout;
    return read_timeout(body, &timeout, err) < 0
               ? -1
               : json_object_set_new(note, "timeout", json_real(timeout));
}

json_t *sandboxes_adopt(const struct request *request, struct gateway_session *session,
                        const json_t *note, struct error *err)
{
    double deadline = clock_wall() + json_number_value(json_object_get(note, "timeout"));
    json_t *own = json_pack("{sf s[s]}", "deadline", deadline, "keys", request->token->id);
    json_object_update_missing(own, (json_t *)note);
    if (sandbox_amend(request->dialect_state, session, own, err) == 0)
        return describe_with_access(request, session);
    registry_delete(session, request->token, NULL, NULL);
    return NULL;
}

struct creation {
    struct request *request;
    json_t *note;
};

static void on_created(void *context, struct gateway_session *session, const struct error *err)
{
    AUTO_FREE struct creation *creation = context;
    struct error failure;
    json_t *sandbox =
        err ? NULL : sandboxes_adopt(creation->request, session, creation->note, &failure);
    if (sandbox)
        request_reply_json(creation->request, 201, sandbox);
    else
        request_fail(creation->request, err ? err : &failure);
    json_decref(creation->note);
}

static const struct resolved_profile *profile_for(const struct request *request,
                                                  const char *template, struct error *err)
{
    const struct resolved_profile *resolved =
        registry_profile(request->gateway, request->token, template, err);
    for (size_t i = 0; !resolved && i < COUNT_OF(USUAL_TEMPLATES); i++)
        if (same(template, USUAL_TEMPLATES[i]))
            resolved = registry_profile(request->gateway, request->token, NULL, err);
    return resolved;
}

static int create(struct creation *creation, const json_t *body, struct error *err)
{
    const struct request *request = creation->request;
    const char *template = tree_string(creation->note, "template", "");
    const struct resolved_profile *resolved = profile_for(request, template, err);
    struct gateway_session *snapshot = resolved ? NULL : snapshot_find(request, template);
    resolved = snapshot ? snapshot->resolved : resolved;
    if (!resolved || note_timeout(creation->note, body, err) < 0)
        return -1;
    const char *option = unsupported_option(body, resolved);
    if (option)
        return error_usage(err, "the option %s is not supported by kernelhost", option);
    const json_t *env = json_object_get(body, "envVars");
    bool has_env = json_is_object(env) ? json_object_size(env) : env && !json_is_null(env);
    struct create_options options = {
        .profile = resolved->profile->name, .env = has_env ? env : NULL, .keep_env = true};
    if (snapshot) {
        session_touch(snapshot); /* so that one in use is retained */
        return session_branch(snapshot, request->token,
                              &(struct branch_order){BRANCH_ORIGIN, options}, on_created, creation,
                              err);
    }
    struct gateway_session *session =
        registry_create(request->gateway, request->token, &options, err);
    if (session)
        on_created(creation, session, NULL);
    return session ? 0 : -1;
}

void sandboxes_create(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    if (!body)
        return;
    json_t *metadata = json_object_get(body, "metadata");
    struct creation *creation = xmalloc(sizeof *creation);
    creation->request = request;
    creation->note = json_pack(
        "{ss sO* sb sb sb}", "template", tree_string(body, "templateID", USUAL_TEMPLATES[0]),
        "metadata", json_is_object(metadata) ? metadata : NULL, "auto_pause",
        json_is_true(json_object_get(body, "autoPause")), "files_only",
        json_is_false(json_object_get(body, "autoPauseMemory")), "auto_resume",
        json_is_true(json_object_get(json_object_get(body, "autoResume"), "enabled")));
    struct error err;
    if (create(creation, body, &err) < 0)
        on_created(creation, NULL, &err);
}

void sandboxes_get(struct request *request)
{
    struct gateway_session *sandbox = sandbox_named(request);
    if (sandbox)
        request_reply_json(request, 200, describe_with_access(request, sandbox));
}

static void on_killed(void *request)
{
    request_reply_empty(request, 204);
}

void sandboxes_erase(struct request *request, struct gateway_session *session)
{
    registry_delete(session, request->token, on_killed, request);
}

void sandboxes_kill(struct request *request)
{
    struct gateway_session *sandbox = sandbox_named(request);
    if (sandbox)
        sandboxes_erase(request, sandbox);
}

static json_t *keys_with(const struct gateway_session *sandbox, const struct token *token)
{
    json_t *keys = json_pack("[s]", token->id), *key;
    size_t i;
    json_array_foreach (json_object_get(sandbox_note(sandbox), "keys"), i, key)
        if (json_array_size(keys) < MAX_KEYS && !json_equal(key, json_array_get(keys, 0)))
            json_array_append(keys, key);
    return keys;
}

/* With `only_later`, a running sandbox keeps a deadline that is further off. NULL if refused. */
static struct gateway_session *move_deadline(struct request *request, bool only_later)
{
    struct error err;
    double timeout;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_named(request) : NULL;
    if (!sandbox)
        return NULL;
    double floor = only_later && !sandbox_is_paused(sandbox) ? sandbox_deadline(sandbox) : 0;
    if (read_timeout(body, &timeout, &err) < 0 ||
        sandbox_amend(request->dialect_state, sandbox,
                      json_pack("{sf so}", "deadline", MAX(clock_wall() + timeout, floor), "keys",
                                keys_with(sandbox, request->token)),
                      &err) < 0) {
        request_fail(request, &err);
        return NULL;
    }
    session_touch(sandbox);
    return sandbox;
}

void sandboxes_set_timeout(struct request *request)
{
    if (move_deadline(request, false))
        request_reply_empty(request, 204);
}

void sandboxes_connect(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = move_deadline(request, true);
    if (sandbox && sandbox_is_paused(sandbox) &&
        sandbox_resume(request->dialect_state, sandbox, &err) < 0)
        request_fail(request, &err);
    else if (sandbox)
        request_reply_json(request, 200, describe_with_access(request, sandbox));
}

void sandboxes_pause(struct request *request)
{
    struct error err;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? sandbox_named(request) : NULL;
    bool keep_memory = !json_is_false(json_object_get(body, "memory"));
    if (sandbox && sandbox_is_paused(sandbox))
        request_refuse(request, 409, "paused", "The sandbox is already paused.");
    else if (sandbox &&
             sandbox_pause(request->dialect_state, sandbox, keep_memory, request, &err) < 0)
        request_fail(request, &err);
}
