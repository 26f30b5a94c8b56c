#include <math.h>

#include "base/clock.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define MAX_KEYS 4 /* whose signed addresses are recognised */
#define DEFAULT_TIMEOUT 300.0
#define MAX_TIMEOUT (365 * 86400.0)

/* The SDKs choose their calls by this. It is the first with streamed uploads. */
#define ENVD_VERSION "0.5.7"

/* An SDK that ignores E2B_SANDBOX_URL sends code to this domain, and without one to E2B's own. */
#define NOWHERE "upgrade-the-e2b-sdk.invalid"

/* The SDKs' own templates, which stand for the default profile. Any other names a profile. */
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

static void reply_with_access(struct request *request, unsigned status,
                              const struct gateway_session *sandbox)
{
    AUTO_FREE char *access = access_token_for(request->token, sandbox);
    json_t *body = sandboxes_describe(sandbox);
    json_object_update_new(
        body, json_pack("{ss ss}", "envdAccessToken", access, "trafficAccessToken", access));
    request_reply_json(request, status, body);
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

static struct gateway_session *create(struct request *request, const json_t *body,
                                      struct error *err)
{
    const char *template = tree_string(body, "templateID", USUAL_TEMPLATES[0]);
    json_t *env = json_object_get(body, "envVars"), *metadata = json_object_get(body, "metadata");
    struct create_options options = {
        .profile = template, .env = json_is_null(env) ? NULL : env, .keep_env = true};
    const struct resolved_profile *resolved =
        registry_profile(request->gateway, request->token, template, err);
    for (size_t i = 0; !resolved && i < COUNT_OF(USUAL_TEMPLATES); i++)
        if (same(template, USUAL_TEMPLATES[i]))
            resolved =
                registry_profile(request->gateway, request->token, options.profile = NULL, err);
    double timeout;
    if (!resolved || read_timeout(body, &timeout, err) < 0)
        return NULL;
    const char *option = unsupported_option(body, resolved);
    if (option) {
        error_usage(err, "the option %s is not supported by kernelhost", option);
        return NULL;
    }
    struct gateway_session *sandbox =
        registry_create(request->gateway, request->token, &options, err);
    AUTO_JSON json_t *note = json_pack(
        "{ss sO* sf sf sb sb s[s]}", "template", template, "metadata",
        json_is_object(metadata) ? metadata : NULL, "deadline", clock_wall() + timeout, "timeout",
        timeout, "auto_pause", json_is_true(json_object_get(body, "autoPause")), "auto_resume",
        json_is_true(json_object_get(json_object_get(body, "autoResume"), "enabled")), "keys",
        request->token->id);
    if (sandbox && sandbox_amend(request->dialect_state, sandbox, TAKE(note), err) < 0)
        registry_delete(TAKE(sandbox), request->token, NULL, NULL);
    return sandbox;
}

void sandboxes_create(struct request *request)
{
    struct error err;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? create(request, body, &err) : NULL;
    if (sandbox)
        reply_with_access(request, 201, sandbox);
    else if (body)
        request_fail(request, &err);
}

void sandboxes_get(struct request *request)
{
    struct gateway_session *sandbox = sandbox_named(request);
    if (sandbox)
        reply_with_access(request, 200, sandbox);
}

static void on_killed(void *request)
{
    request_reply_empty(request, 204);
}

void sandboxes_kill(struct request *request)
{
    struct gateway_session *sandbox = sandbox_named(request);
    if (sandbox)
        registry_delete(sandbox, request->token, on_killed, request);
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
        reply_with_access(request, 200, sandbox);
}

void sandboxes_pause(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = sandbox_named(request);
    if (sandbox && sandbox_is_paused(sandbox))
        request_refuse(request, 409, "paused", "The sandbox is already paused.");
    else if (sandbox && sandbox_pause(request->dialect_state, sandbox, &err) < 0)
        request_fail(request, &err);
    else if (sandbox)
        request_reply_empty(request, 204);
}
