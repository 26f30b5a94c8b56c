#include "kernelhost/gateway/gateway.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/trim_heap.h"
#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/http/server.h"
#include "kernelhost/gateway/sessions/registry.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/gateway/thread_pool.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/receipts/receipt.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"
#include "sandbox/privilege.h"

#define MAX_TOKEN_FILE KIB
#define TICK 0.01         /* between looks at what a stopping server still waits for */
#define JAIL_TIMEOUT 20.0 /* for sessions that were told to stop */
#define REPLY_TIMEOUT 2.0 /* for clients to take their last replies */

static void on_token_ended(void *context, const struct token *token)
{
    struct gateway *gateway = context;
    if (token->expires > 0 && token->expires <= clock_wall())
        audit_write(gateway->audit, "token_expired", token, NULL, NULL);
    if (gateway->http)
        http_cut(gateway->http, token);
    registry_each(gateway, session_review_grants);
}

static char *first_secret(const struct gateway *gateway, struct error *err)
{
    const struct state *state = gateway->state;
    if (gateway->settings->first_token)
        return xstrdup(gateway->settings->first_token);
    AUTO_BUFFER struct buffer kept = {0};
    if (file_exists(state->root, STATE_FIRST_TOKEN) &&
        file_read(state->root, STATE_FIRST_TOKEN, MAX_TOKEN_FILE, &kept, err) < 0)
        return NULL;
    if (bytes_trim(buffer_view(&kept)).size)
        return bytes_dup(bytes_trim(buffer_view(&kept)));
    AUTO_FREE char *secret = token_secret();
    AUTO_FREE char *line = xasprintf("%s\n", secret);
    return file_replace(state->root, STATE_FIRST_TOKEN, bytes_of(line), 0600, err) < 0
               ? NULL
               : TAKE(secret);
}

static int store_first_token(const struct gateway *gateway, struct error *err)
{
    AUTO_FREE char *secret = first_secret(gateway, err);
    if (!secret)
        return -1;
    struct token first = {FIRST_TOKEN, DEFAULT_TENANT, .sees_all = true, .created = clock_wall()};
    token_hash(secret, first.hash);
    AUTO(token_release) struct token *before = token_read(gateway->state->tokens, FIRST_TOKEN, err);
    if (before && memcmp(before->hash, first.hash, sizeof first.hash) == 0)
        return 0;
    audit_write(gateway->audit, "token_created", &first, NULL, NULL);
    return token_write(gateway->state->tokens, &first, secret, err);
}

static struct state *open_state(const struct settings *settings, struct error *err)
{
    if (!settings->temporary)
        return state_open(settings->state, true, err);
    const char *scratch = getenv("TMPDIR");
    AUTO_FREE char *path =
        xasprintf("%s/" STATE_TEMPORARY_PREFIX "XXXXXX", scratch && *scratch ? scratch : "/tmp");
    if (!mkdtemp(path)) {
        error_system(err, "cannot create %s", path);
        return NULL;
    }
    return state_open(path, true, err);
}

static int take_inventories(struct gateway *gateway, struct error *err)
{
    gateway->inventories = json_object();
    for (size_t i = 0; i < gateway->profile_count; i++) {
        const struct resolved_profile *resolved = gateway->profiles[i];
        json_t *inventory = inventory_take(resolved, err);
        if (!inventory)
            return error_wrap(err, "cannot list the packages of \"%s\"", resolved->profile->name);
        json_object_set_new(gateway->inventories, resolved->profile->name, inventory);
    }
    return 0;
}

/* All that may need root, and then its loss. */
static int open_privileged(struct gateway *gateway, struct error *err)
{
    struct account account = privilege_account();
    gateway->state = open_state(gateway->settings, err);
    if (!gateway->state || state_lock(gateway->state, err) < 0)
        return -1;
    AUTO_FREE char *root = xasprintf("%s/" STATE_SESSIONS, gateway->state->path);
    gateway->launcher = launcher_start(gateway->profiles, gateway->profile_count, root, err);
    if (!gateway->launcher || take_inventories(gateway, err) < 0)
        return -1;

    /* After the fork, so that no other process ever holds the port or the key. */
    if (gateway->settings->listen &&
        (!(gateway->http = http_open(gateway, err)) ||
         !(gateway->signing_key = signing_key_open(gateway->state->root, err))))
        return -1;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return privilege_drop(account, err);
}

static void on_signal(int number, UNUSED short what, void *argument)
{
    struct gateway *gateway = argument;
    if (number == SIGHUP && !gateway->settings->temporary)
        audit_reopen(gateway->audit);
    else
        gateway_stop(gateway);
}

static int open_unprivileged(struct gateway *gateway, struct error *err)
{
    static const int SIGNALS[COUNT_OF(gateway->signals)] = {SIGTERM, SIGINT, SIGHUP};
    const char *shared = gateway->settings->tokens;
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* before there are threads to race for it */
    if (!(gateway->loop = event_base_new()))
        return error_system(err, "cannot make an event loop");
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        gateway->signals[i] = evsignal_new(gateway->loop, SIGNALS[i], on_signal, gateway);
        event_add(gateway->signals[i], NULL);
    }
    if (gateway->settings->temporary)
        state_mark_and_sweep(gateway->state);
    gateway->tenants = tenants_new(gateway->settings);
    if (!(gateway->audit = audit_open(gateway->state->root, err)) ||
        store_first_token(gateway, err) < 0 ||
        !(gateway->tokens = tokens_new(gateway->loop, on_token_ended, gateway, err)) ||
        tokens_watch(gateway->tokens, gateway->state->tokens, ".", err) < 0 ||
        (shared && tokens_watch(gateway->tokens, AT_FDCWD, shared, err) < 0) ||
        !(gateway->workers = thread_pool_new(gateway->loop, err)) ||
        !(gateway->registry = registry_open(gateway, err)) ||
        (gateway->http && http_start(gateway->http, err) < 0))
        return -1;
    gateway->stock = warm_pool_new(gateway);
    audit_write(gateway->audit, "server_started", NULL, NULL, NULL);
    return 0;
}

struct gateway *gateway_open(const struct settings *settings,
                             struct resolved_profile *const *profiles, size_t count,
                             struct error *err)
{
    struct gateway *gateway = xmalloc(sizeof *gateway);
    *gateway = (struct gateway){settings, profiles, count, .started = clock_wall()};
    if (open_privileged(gateway, err) < 0 || open_unprivileged(gateway, err) < 0)
        gateway_close(&gateway);
    return gateway;
}

struct uuid gateway_new_id(const struct gateway *gateway)
{
    struct uuid id = uuid_new();
    if (gateway->settings->host_number != ONLY_HOST) {
        AUTO_FREE char *group = xasprintf("8%03u", (unsigned)gateway->settings->host_number);
        memcpy(id.text + strlen("xxxxxxxx-xxxx-"), group, strlen("8NNN"));
    }
    return id;
}

void gateway_stop(struct gateway *gateway)
{
    /* Asked twice, it waits no longer for running cells. */
    gateway->drained = gateway->stopping ? 0 : clock_now() + gateway->settings->drain;
    gateway->stopping = true;
    event_base_loopbreak(gateway->loop);
}

static bool has_replies(const struct gateway *gateway)
{
    return gateway->http && http_busy(gateway->http);
}

static bool has_work(const struct gateway *gateway)
{
    const struct gateway_session *session;
    LIST_FOREACH (session, &gateway->linked, linked)
        if (session->state == SESSION_BUSY && !gateway->settings->keep_sessions)
            return true;
    return has_replies(gateway);
}

static bool has_jails(const struct gateway *gateway)
{
    const struct gateway_session *session;
    LIST_FOREACH (session, &gateway->linked, linked)
        if (session->deleted || !gateway->settings->keep_sessions)
            return true;
    return false;
}

static void run_while(struct gateway *gateway, bool (*waiting)(const struct gateway *gateway),
                      const double *deadline)
{
    while (waiting(gateway) && clock_now() < *deadline) {
        struct timeval tick = timeval_of(TICK);
        event_base_loopexit(gateway->loop, &tick);
        event_base_dispatch(gateway->loop);
    }
}

static void cut_clients(struct gateway *gateway)
{
    if (gateway->http)
        http_cut(gateway->http, NULL);
    run_while(gateway, has_replies, &(double){clock_now() + REPLY_TIMEOUT});
}

void gateway_run(struct gateway *gateway)
{
    footprint_shed();
    while (!gateway->stopping)
        event_base_dispatch(gateway->loop);
    warm_pool_close(gateway->stock);
    run_while(gateway, has_work, &gateway->drained);
    if (!gateway->settings->keep_sessions)
        registry_each(gateway, session_stop);
    run_while(gateway, has_jails, &(double){clock_now() + JAIL_TIMEOUT});
    if (!gateway->settings->keep_sessions)
        run_while(gateway, has_replies, &(double){clock_now() + REPLY_TIMEOUT});
    cut_clients(gateway);
    audit_write(gateway->audit, "server_stopped", NULL, NULL, NULL);
}

void gateway_close(struct gateway **variable)
{
    AUTO_FREE struct gateway *gateway = TAKE(*variable);
    if (!gateway)
        return;
    gateway->stopping = true;
    warm_pool_close(gateway->stock);
    while (!LIST_EMPTY(&gateway->linked))
        session_drop_link(LIST_FIRST(&gateway->linked));
    launcher_stop(&gateway->launcher);
    thread_pool_free(&gateway->workers);
    http_close(&gateway->http);
    warm_pool_free(&gateway->stock);
    registry_close(&gateway->registry);
    tokens_free(&gateway->tokens);
    tenants_free(&gateway->tenants);
    json_decref(gateway->inventories);
    signing_key_close(&gateway->signing_key);
    audit_close(&gateway->audit);
    for (size_t i = 0; gateway->loop && i < COUNT_OF(gateway->signals); i++)
        event_free(gateway->signals[i]);
    if (gateway->loop)
        event_base_free(gateway->loop);
    if (gateway->state && gateway->settings->temporary)
        state_remove(gateway->state);
    state_close(&gateway->state);
}
