#include <math.h>
#include <microhttpd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define NOTE "e2b" /* {template, metadata, deadline, paused, auto_pause} */
#define DEFAULT_TIMEOUT 300.0
#define MAX_TIMEOUT (365 * 86400.0)

/* The SDKs choose their calls by this. It is the first with streamed uploads. */
#define ENVD_VERSION "0.5.7"

static const struct timeval SWEEP_INTERVAL = {1};

/* The SDKs' own templates, which stand for the default profile. Any other names a profile. */
static const char *const WARM_POOL_TEMPLATES[] = {"code-interpreter-v1", "base"};

/* Ignoring one of these would leave a sandbox other than the one that was asked for. */
static const char *const UNSUPPORTED_OPTIONS[] = {"mcp", "network", "iam", "volumeMounts"};

static json_t *note_of(const struct gateway_session *session)
{
    return session ? json_object_get(session->record.notes, NOTE) : NULL;
}

static bool is_paused(const struct gateway_session *sandbox)
{
    return json_is_true(json_object_get(note_of(sandbox), "paused"));
}

static double deadline_of(const struct gateway_session *sandbox)
{
    return json_number_value(json_object_get(note_of(sandbox), "deadline"));
}

/* Takes `changes`. */
static int amend(struct gateway_session *sandbox, json_t *changes, struct error *err)
{
    json_object_update_missing(changes, note_of(sandbox));
    return session_note(sandbox, NOTE, changes, err);
}

/* The note changes first, so that calls are refused rather than left waiting on a frozen jail. */
static int freeze(struct gateway_session *sandbox, bool frozen, session_answer *answer,
                  void *context, struct error *err)
{
    if (amend(sandbox, json_pack("{sb}", "paused", frozen), err) < 0)
        return -1;
    return session_ask(sandbox, CHANNEL_HOST, "freeze",
                       frozen ? BYTES("{\"frozen\":true}") : BYTES("{\"frozen\":false}"), answer,
                       context, err);
}

static void expire_if_due(struct gateway_session *session)
{
    struct error err;
    if (!note_of(session) || is_paused(session) || clock_wall() < deadline_of(session))
        return;
    if (!json_is_true(json_object_get(note_of(session), "auto_pause")))
        registry_delete(session, NULL, NULL, NULL);
    else if (freeze(session, true, NULL, NULL, &err) < 0)
        log_warning(session->record.id.text, "cannot pause the sandbox: %s", err.text);
}

static void on_sweep(UNUSED int fd, UNUSED short what, void *gateway)
{
    registry_each(gateway, expire_if_due);
}

void *sandboxes_start(struct gateway *gateway)
{
    struct event *sweep = event_new(gateway->loop, -1, EV_PERSIST, on_sweep, gateway);
    event_add(sweep, &SWEEP_INTERVAL);
    return sweep;
}

void sandboxes_stop(void *sweep)
{
    event_free(sweep);
}

/* The SDKs take a 502 that says "was not found" to mean that the sandbox is not running. */
struct gateway_session *sandbox_of(struct request *request)
{
    struct gateway_session *sandbox =
        registry_find(request->gateway, request->token, request_header(request, "E2b-Sandbox-Id"));
    if (note_of(sandbox) && !is_paused(sandbox))
        return sandbox;
    request_refuse(request, 502, "not_running", "%s",
                   note_of(sandbox)
                       ? "The sandbox was not found running: it is paused, and connect resumes it"
                       : "The sandbox was not found");
    return NULL;
}

static struct gateway_session *find(struct request *request)
{
    struct gateway_session *sandbox =
        registry_find(request->gateway, request->token, request->captures[0]);
    if (note_of(sandbox))
        return sandbox;
    request_refuse(request, 404, "not_found", "There is no sandbox %.128s.", request->captures[0]);
    return NULL;
}

static json_t *describe(const struct gateway_session *sandbox)
{
    const struct quota *quota = &sandbox->record.limits.quota;
    return json_pack("{ss ss ss sO* ss ss ss ss sI sI sI}", "sandboxID", sandbox->record.id.text,
                     "clientID", "kernelhost", "templateID",
                     tree_string(note_of(sandbox), "template", ""), "metadata",
                     json_object_get(note_of(sandbox), "metadata"), "envdVersion", ENVD_VERSION,
                     "state", is_paused(sandbox) ? "paused" : "running", "startedAt",
                     timestamp_of(sandbox->record.created).text, "endAt",
                     timestamp_of(deadline_of(sandbox)).text, "cpuCount",
                     (json_int_t)ceil(quota->cpus), "memoryMB", (json_int_t)(quota->memory / MIB),
                     "diskSizeMB", (json_int_t)(quota->disk / MIB));
}

static void reply_with_access(struct request *request, unsigned status,
                              const struct gateway_session *sandbox)
{
    AUTO_FREE char *access = access_token_for(request->token, sandbox);
    json_t *body = describe(sandbox);
    json_object_update_new(
        body, json_pack("{ss ss}", "envdAccessToken", access, "trafficAccessToken", access));
    request_reply_json(request, status, body);
}

static int read_deadline(const json_t *body, double *deadline, struct error *err)
{
    const json_t *timeout = json_object_get(body, "timeout");
    bool given = timeout && !json_is_null(timeout);
    if (given && (!json_is_number(timeout) || json_number_value(timeout) < 0))
        return error_usage(err, "\"timeout\" must be a number of seconds");
    *deadline =
        clock_wall() + (given ? MIN(json_number_value(timeout), MAX_TIMEOUT) : DEFAULT_TIMEOUT);
    return 0;
}

static const char *unsupported_option(const json_t *body, const struct resolved_profile *resolved)
{
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED_OPTIONS); i++) {
        const json_t *value = json_object_get(body, UNSUPPORTED_OPTIONS[i]);
        if (json_object_size(value) || json_array_size(value))
            return UNSUPPORTED_OPTIONS[i];
    }
    if (json_is_true(json_object_get(json_object_get(body, "autoResume"), "enabled")))
        return "autoResume";
    if (json_is_false(json_object_get(body, "allow_internet_access")) &&
        resolved->profile->allowed_hosts.count)
        return "allow_internet_access=false, on a profile that allows some hosts,";
    return NULL;
}

static struct gateway_session *create(struct request *request, const json_t *body,
                                      struct error *err)
{
    const char *template = tree_string(body, "templateID", WARM_POOL_TEMPLATES[0]);
    json_t *env = json_object_get(body, "envVars"), *metadata = json_object_get(body, "metadata");
    struct create_options options = {.profile = template, .env = json_is_null(env) ? NULL : env};
    const struct resolved_profile *resolved =
        registry_profile(request->gateway, request->token, template, err);
    for (size_t i = 0; !resolved && i < COUNT_OF(WARM_POOL_TEMPLATES); i++)
        if (same(template, WARM_POOL_TEMPLATES[i]))
            resolved =
                registry_profile(request->gateway, request->token, options.profile = NULL, err);
    double deadline;
    if (!resolved || read_deadline(body, &deadline, err) < 0)
        return NULL;
    const char *option = unsupported_option(body, resolved);
    if (option) {
        error_usage(err, "the option %s is not supported by kernelhost", option);
        return NULL;
    }
    struct gateway_session *sandbox =
        registry_create(request->gateway, request->token, &options, err);
    if (sandbox && amend(sandbox,
                         json_pack("{ss sO* sf sb}", "template", template, "metadata",
                                   json_is_object(metadata) ? metadata : NULL, "deadline", deadline,
                                   "auto_pause", json_is_true(json_object_get(body, "autoPause"))),
                         err) < 0)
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

/* The SDKs escape each key and value twice inside the query's own escaping. */
static char *unescape_twice(struct bytes text)
{
    char *plain = bytes_dup(text);
    MHD_http_unescape(plain);
    MHD_http_unescape(plain);
    return plain;
}

static bool matches(const struct request *request, const struct gateway_session *sandbox)
{
    const char *states = request_query(request, "state");
    const char *template = request_query(request, "template");
    const char *after = request_query(request, "startedAfter");
    if ((states && !strstr(states, is_paused(sandbox) ? "paused" : "running")) ||
        (template && !same(template, tree_string(note_of(sandbox), "template", ""))) ||
        (after && strcmp(timestamp_of(sandbox->record.created).text, after) < 0))
        return false;
    struct bytes pairs = bytes_of(request_query(request, "metadata")), pair, name;
    while (bytes_split(&pairs, '&', &pair) && bytes_split(&pair, '=', &name)) {
        AUTO_FREE char *key = unescape_twice(name), *wanted = unescape_twice(pair);
        const char *value = tree_string(json_object_get(note_of(sandbox), "metadata"), key, NULL);
        if (!value || !same(value, wanted))
            return false;
    }
    return true;
}

/* One page holds them all, newest first unless asked otherwise. */
void sandboxes_list(struct request *request)
{
    bool ascending = bytes_is(bytes_of(request_query(request, "order")), "asc");
    json_t *list = json_array();
    for (struct gateway_session *each = NULL;
         (each = registry_next(request->gateway, request->token, each));)
        if (note_of(each) && matches(request, each))
            json_array_insert_new(list, ascending ? json_array_size(list) : 0, describe(each));
    request_reply_json(request, 200, list);
}

void sandboxes_get(struct request *request)
{
    struct gateway_session *sandbox = find(request);
    if (sandbox)
        reply_with_access(request, 200, sandbox);
}

static void on_killed(void *request)
{
    request_reply_empty(request, 204);
}

void sandboxes_kill(struct request *request)
{
    struct gateway_session *sandbox = find(request);
    if (sandbox)
        registry_delete(sandbox, request->token, on_killed, request);
}

/* With `only_later`, a running sandbox keeps a deadline that is further off. NULL if refused. */
static struct gateway_session *move_deadline(struct request *request, bool only_later)
{
    struct error err;
    double deadline;
    AUTO_JSON json_t *body = request_json(request);
    struct gateway_session *sandbox = body ? find(request) : NULL;
    if (!sandbox)
        return NULL;
    double floor = only_later && !is_paused(sandbox) ? deadline_of(sandbox) : 0;
    if (read_deadline(body, &deadline, &err) < 0 ||
        amend(sandbox, json_pack("{sf}", "deadline", MAX(deadline, floor)), &err) < 0) {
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

static void on_resumed(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        sandboxes_get(request);
}

void sandboxes_connect(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = move_deadline(request, true);
    if (sandbox && !is_paused(sandbox))
        reply_with_access(request, 200, sandbox);
    else if (sandbox && freeze(sandbox, false, on_resumed, request, &err) < 0)
        request_fail(request, &err);
}

static void on_paused(void *request, UNUSED const struct message *reply, const struct error *err)
{
    if (err)
        request_fail(request, err);
    else
        request_reply_empty(request, 204);
}

void sandboxes_pause(struct request *request)
{
    struct error err;
    struct gateway_session *sandbox = find(request);
    if (sandbox && is_paused(sandbox))
        request_refuse(request, 409, "paused", "The sandbox is already paused.");
    else if (sandbox && freeze(sandbox, true, on_paused, request, &err) < 0)
        request_fail(request, &err);
}
