#include "kernelhost/gateway/gateway.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernelhost/gateway/access/admission.h"
#include "kernelhost/gateway/confinement.h"
#include "kernelhost/gateway/sessions/execute.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/gateway/sessions/prepared.h"
#include "kernelhost/gateway/sessions/registry.h"
#include "kernelhost/gateway/sessions/snapshots.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/receipts/environment_log.h"
#include "kernelhost/receipts/receipt.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"
#include "kernelhost/state/first_token.h"
#include "sandbox/privilege.h"

#define TICK 0.01         /* between looks at what a stopping server still waits for */
#define JAIL_TIMEOUT 20.0 /* for sessions that were told to stop */
#define REPLY_TIMEOUT 2.0 /* for clients to take their last replies */

/* The parts that sessions need not know of. */
struct server {
    struct gateway gateway; /* first, so that one is the other */
    struct http *http;      /* NULL without a listener */
    struct admission admission;
    struct event *signals[3];
    double drained; /* when running cells have had their time */
};

static struct server *server_of(const struct gateway *gateway)
{
    return (struct server *)gateway;
}

static void on_token_ended(void *context, const struct token *token)
{
    struct gateway *gateway = context;
    if (token->expires > 0 && token->expires <= clock_wall())
        audit_write(gateway->audit, "token_expired", token, NULL, NULL);
    if (server_of(gateway)->http)
        http_cut(server_of(gateway)->http, token);
    sessions_running(gateway, session_review_grants);
}

static int take_inventories(struct gateway *gateway, struct error *err)
{
    gateway->inventories = json_object();
    for (size_t i = 0; i < gateway->profile_count; i++) {
        const struct resolved_profile *resolved = gateway->profiles[i];
        json_t *inventory = inventory_of(&resolved->installation, err);
        if (!inventory)
            return error_wrap(err, "cannot list the packages of \"%s\"", resolved->profile->name);
        json_object_set_new(gateway->inventories, resolved->profile->name, inventory);
    }
    return 0;
}

static int read_expectations(struct gateway *gateway, struct error *err)
{
    gateway->expectations = json_object();
    for (size_t i = 0; i < gateway->profile_count; i++) {
        const struct profile *profile = gateway->profiles[i]->profile;
        if (!profile->expect)
            continue;
        AUTO_JSON json_t *schema = tree_load(AT_FDCWD, profile->expect, MIB, err);
        if (!schema || cell_order_check(&(struct cell_order){.expect = schema}, err) < 0) {
            error_as(err, ERROR_USAGE);
            return error_wrap(err, "profile \"%s\"", profile->name);
        }
        json_object_set(gateway->expectations, profile->name, schema);
    }
    return 0;
}

/* All that may need root, and then its loss. */
static int open_privileged(struct gateway *gateway, struct error *err)
{
    struct account account = privilege_account();
    if (read_expectations(gateway, err) < 0)
        return -1;
    gateway->state = gateway->settings->temporary ? state_open_temporary(err)
                                                  : state_open(gateway->settings->state, true, err);
    if (!gateway->state || state_lock(gateway->state, err) < 0)
        return -1;
    AUTO_FREE char *root = xasprintf("%s/" STATE_SESSIONS, gateway->state->path);
    gateway->launcher = launcher_start(gateway->profiles, gateway->profile_count, root, err);
    if (!gateway->launcher || take_inventories(gateway, err) < 0)
        return -1;

    /* After the fork, so that no other process ever holds the port or the key. */
    if (gateway->settings->listen &&
        (!(server_of(gateway)->http = http_open(gateway->settings, err)) ||
         !(gateway->signing_key = signing_key_open(gateway->state->root, err)) ||
         !(gateway->environments = environment_log_open(gateway->state->root, gateway->profiles,
                                                        gateway->profile_count, err))))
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

static int start_http(struct server *server, struct error *err)
{
    /* The linker defines these around the section that REGISTER_DIALECT fills. */
    extern const struct dialect *const FIRST_DIALECT[] __asm__("__start_dialects");
    extern const struct dialect *const DIALECTS_END[] __asm__("__stop_dialects");
    struct gateway *gateway = &server->gateway;
    server->admission = (struct admission){gateway->tokens, gateway->tenants, gateway->audit};
    struct http_service service = {
        .loop = gateway->loop,
        .workers = gateway->workers,
        .handlers = &ADMISSION_HANDLERS,
        .owner = &server->admission,
        .dialects = FIRST_DIALECT,
        .dialect_count = (size_t)(DIALECTS_END - FIRST_DIALECT),
        .gateway = gateway,
    };
    return http_start(server->http, &service, err);
}

static int open_unprivileged(struct gateway *gateway, struct error *err)
{
    static const int SIGNALS[COUNT_OF(server_of(gateway)->signals)] = {SIGTERM, SIGINT, SIGHUP};
    const char *shared = gateway->settings->tokens;
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* before there are threads to race for it */
    if (!(gateway->loop = event_base_new()))
        return error_system(err, "cannot make an event loop");
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        server_of(gateway)->signals[i] =
            evsignal_new(gateway->loop, SIGNALS[i], on_signal, gateway);
        event_add(server_of(gateway)->signals[i], NULL);
    }
    if (gateway->settings->temporary)
        state_mark_and_sweep(gateway->state);
    if (gateway_confine(gateway, err) < 0 ||
        !(gateway->workers = thread_pool_new(gateway->loop, err)))
        return -1;
    gateway->tenants = tenants_new(gateway->settings, gateway->workers);
    if (!(gateway->audit = audit_open(gateway->state->root, err)) ||
        first_token_store(gateway->state, gateway->settings->first_token, gateway->audit, err) <
            0 ||
        !(gateway->tokens = tokens_new(gateway->loop, on_token_ended, gateway, err)) ||
        tokens_watch(gateway->tokens, gateway->state->tokens, ".", err) < 0 ||
        (shared && tokens_watch(gateway->tokens, AT_FDCWD, shared, err) < 0) ||
        !(gateway->registry = registry_open(gateway, err)) ||
        (server_of(gateway)->http && start_http(server_of(gateway), err) < 0))
        return -1;
    audit_sync_on(gateway->audit, gateway->workers);
    if (gateway->environments)
        environment_log_watch(gateway->environments, gateway->loop, gateway->workers,
                              gateway->inventories);
    gateway->stock = warm_pool_new(gateway);
    gateway->prepared = prepared_open(gateway);
    audit_write(gateway->audit, "server_started", NULL, NULL, NULL);
    return 0;
}

struct gateway *gateway_open(const struct settings *settings,
                             struct resolved_profile *const *profiles, size_t count,
                             struct error *err)
{
    struct server *server = xcalloc(1, sizeof *server);
    struct gateway *gateway = &server->gateway;
    *gateway = (struct gateway){settings, profiles, count, .started = clock_wall()};
    TAILQ_INIT(&gateway->waiters);
    if (open_privileged(gateway, err) < 0 || open_unprivileged(gateway, err) < 0)
        gateway_close(&gateway);
    return gateway;
}

const char *gateway_url(const struct gateway *gateway)
{
    return http_url(server_of(gateway)->http);
}

void gateway_stop(struct gateway *gateway)
{
    /* Asked twice, it waits no longer for running cells. */
    server_of(gateway)->drained = gateway->stopping ? 0 : clock_now() + gateway->settings->drain;
    gateway->stopping = true;
    if (server_of(gateway)->http)
        http_drain(server_of(gateway)->http);
    event_base_loopbreak(gateway->loop);
}

static bool has_replies(const struct gateway *gateway)
{
    return server_of(gateway)->http && http_busy(server_of(gateway)->http);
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
    if (server_of(gateway)->http)
        http_cut(server_of(gateway)->http, NULL);
    run_while(gateway, has_replies, &(double){clock_now() + REPLY_TIMEOUT});
}

static void put_to_rest(struct gateway_session *session)
{
    struct error damaged;
    if (session_rest(session, REST_ANYWAY, NULL, NULL, &damaged) < 0)
        session_stop(session);
}

void gateway_run(struct gateway *gateway)
{
    while (!gateway->stopping)
        event_base_dispatch(gateway->loop);
    warm_pool_close(gateway->stock);
    prepared_stop(gateway->prepared);
    run_while(gateway, has_work, &server_of(gateway)->drained);
    if (!gateway->settings->keep_sessions)
        sessions_running(gateway, put_to_rest);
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
    if (server_of(gateway)->http)
        http_drain(server_of(gateway)->http);
    warm_pool_close(gateway->stock);
    prepared_stop(gateway->prepared);
    while (!LIST_EMPTY(&gateway->linked))
        session_drop_link(LIST_FIRST(&gateway->linked));
    launcher_stop(&gateway->launcher);
    if (gateway->audit)
        audit_sync_on(gateway->audit, NULL);
    thread_pool_free(&gateway->workers);
    environment_log_close(&gateway->environments);
    http_close(&server_of(gateway)->http);
    warm_pool_free(&gateway->stock);
    prepared_free(&gateway->prepared);
    registry_close(&gateway->registry);
    tokens_free(&gateway->tokens);
    tenants_free(&gateway->tenants);
    json_decref(gateway->inventories);
    json_decref(gateway->expectations);
    signing_key_close(&gateway->signing_key);
    audit_close(&gateway->audit);
    for (size_t i = 0; gateway->loop && i < COUNT_OF(server_of(gateway)->signals); i++)
        event_free(server_of(gateway)->signals[i]);
    if (gateway->loop)
        event_base_free(gateway->loop);
    if (gateway->state && gateway->settings->temporary)
        state_remove(gateway->state);
    state_close(&gateway->state);
}
