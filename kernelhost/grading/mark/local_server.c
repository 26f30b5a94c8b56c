#include "kernelhost/grading/mark/local_server.h"

#include <openssl/crypto.h>
#include <signal.h>

#include "kernelhost/gateway/http/server.h"

static const int STOPPING[] = {SIGINT, SIGTERM};

struct local_server {
    struct settings settings;
    const struct dialect *dialect;
    void *state;
    struct token *token;
    char *url;
    struct event_base *loop;
    struct event *signals[COUNT_OF(STOPPING)];
    struct thread_pool *workers;
    struct http *http;
};

static bool admit(void *owner, struct request *request, const struct route *route)
{
    struct local_server *server = owner;
    const char *secret = request_credential(request);
    unsigned char hash[TOKEN_HASH_SIZE];
    token_hash(secret ? secret : "", hash);
    request->dialect_state = server->state;
    if (CRYPTO_memcmp(hash, server->token->hash, sizeof(hash)) == 0)
        request->token = token_retain(server->token);
    if (request->token || (route->flags & ROUTE_OPEN))
        return true;
    request_refuse(request, 401, "unauthorized",
                   "open the address that `kernelhost mark` printed, with its token");
    return false;
}

static void note_refusal(UNUSED void *owner, UNUSED const struct request *request,
                         UNUSED const struct refusal *refusal)
{
}

static void note_answer(UNUSED void *owner, UNUSED const struct request *request,
                        UNUSED unsigned status, UNUSED double seconds)
{
}

static const struct http_handlers HANDLERS = {admit, note_refusal, note_answer};

static void stop(UNUSED int signal, UNUSED short events, void *loop)
{
    event_base_loopbreak(loop);
}

struct local_server *local_server_open(const char *listen, struct error *err)
{
    AUTO_LOCAL_SERVER struct local_server *server = xcalloc(1, sizeof(*server));
    server->settings = settings_default();
    server->settings.listen = xstrdup(listen);
    if (!(server->http = http_open(&server->settings, err)))
        return NULL;
    const char *url = http_url(server->http);
    if (!starts_with(url, "http://127.") && !starts_with(url, "http://[::1]")) {
        error_usage(err,
                    "the page is served on loopback alone; others can reach it through ssh -L");
        return NULL;
    }
    AUTO_FREE char *secret = token_secret();
    server->token = xcalloc(1, sizeof(*server->token));
    server->token->references = 1;
    token_hash(secret, server->token->hash);
    server->url = xasprintf("%s/?token=%s", url, secret);
    return TAKE(server);
}

int local_server_start(struct local_server *server, const struct dialect *dialect, void *state,
                       struct error *err)
{
    server->dialect = dialect;
    server->state = state;
    if (!(server->loop = event_base_new()))
        return error_system(err, "cannot make an event loop");
    for (size_t i = 0; i < COUNT_OF(STOPPING); i++) {
        server->signals[i] = evsignal_new(server->loop, STOPPING[i], stop, server->loop);
        evsignal_add(server->signals[i], NULL);
    }
    if (!(server->workers = thread_pool_new(server->loop, err)))
        return -1;
    struct http_service service = {server->loop, server->workers,  &HANDLERS,
                                   server,       &server->dialect, 1};
    return http_start(server->http, &service, err);
}

const char *local_server_url(const struct local_server *server)
{
    return server->url;
}

void local_server_run(struct local_server *server)
{
    event_base_dispatch(server->loop);
    http_cut(server->http, NULL);
}

void local_server_close(struct local_server **variable)
{
    AUTO_FREE struct local_server *server = TAKE(*variable);
    if (!server)
        return;
    http_close(&server->http);
    if (server->workers)
        thread_pool_free(&server->workers);
    for (size_t i = 0; server->loop && i < COUNT_OF(STOPPING); i++)
        event_free(server->signals[i]);
    if (server->loop)
        event_base_free(server->loop);
    token_release(&server->token);
    settings_free(&server->settings);
    free(server->url);
}
