#include "kernelhost/remote/mcp.h"

#include <signal.h>

#include "base/base64.h"
#include "base/log.h"
#include "kernelhost/gateway/dialects/mcp/stdio.h"
#include "kernelhost/remote/http_client.h"
#include "sandbox/privilege.h"

static const struct timeval FAREWELL_TIMEOUT = {4};
static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

struct forwarded_call {
    LIST_ENTRY(forwarded_call) peers;
    struct proxy *proxy;
    struct http_call *http;
    json_t *id; /* NULL for a notification */
};

struct proxy {
    struct event_base *loop;
    struct server *server;
    struct stdio *stdio;
    char *conversation; /* as a header line */
    LIST_HEAD(, forwarded_call) calls;
    struct http_call *farewell;
};

static void call_free(struct forwarded_call *call)
{
    LIST_REMOVE(call, peers);
    http_call_cancel(&call->http);
    json_decref(call->id);
    free(call);
}

static void on_response(void *context, const struct response *response, const struct error *err)
{
    struct forwarded_call *call = context;
    struct stdio *stdio = call->proxy->stdio;
    struct error unreadable;
    json_t *answer = rpc_parse(response->body, &unreadable);
    if (response->status != 202 && !json_equal(json_object_get(answer, "id"), call->id)) {
        json_decref(TAKE(answer));
        if (call->id)
            answer = rpc_error(call->id, RPC_REFUSED, err ? err->text : "The answer is not MCP.");
        else if (err)
            log_warning(NULL, "%s", err->text);
    }
    call->http = NULL;
    call_free(call);
    stdio_answer(stdio, response->status, answer);
}

static void add_header(struct buffer *headers, const char *name, const char *value)
{
    size_t plain = 0;
    while (value[plain] > ' ' && value[plain] <= '~')
        plain++;
    buffer_printf(headers, "%s: %s", name, value[plain] ? "=?base64?" : value);
    if (value[plain])
        base64_encode(headers, bytes_of(value));
    buffer_add_text(headers, value[plain] ? "?=\r\n" : "\r\n");
}

/* Closing the connection interrupts the cell, and cannot overtake the request as a notice could. */
static void cancel(struct proxy *proxy, const json_t *id)
{
    struct forwarded_call *call;
    LIST_FOREACH (call, &proxy->calls, peers) {
        if (json_equal(call->id, id)) {
            call_free(call);
            stdio_answer(proxy->stdio, 202, NULL);
            return;
        }
    }
}

static void on_message(void *owner, json_t *message)
{
    struct proxy *proxy = owner;
    const char *method = tree_string(message, "method", "");
    const json_t *params = json_object_get(message, "params");
    if (starts_with(method, "notifications/")) {
        if (same(method, "notifications/cancelled"))
            cancel(proxy, json_object_get(params, "requestId"));
        stdio_answer(proxy->stdio, 202, NULL);
        return;
    }
    AUTO_BUFFER struct buffer headers = {0};
    AUTO_BUFFER struct buffer body = {0};
    buffer_add_text(&headers, proxy->conversation);
    if (mcp_revision_of(message)) {
        add_header(&headers, "MCP-Protocol-Version", mcp_revision_of(message));
        add_header(&headers, "Mcp-Method", method);
        if (same(method, "tools/call"))
            add_header(&headers, "Mcp-Name", tree_string(params, "name", "?"));
    }
    rpc_dump(&body, message);

    struct forwarded_call *call = xmalloc(sizeof *call);
    *call =
        (struct forwarded_call){.proxy = proxy, .id = json_incref(json_object_get(message, "id"))};
    LIST_INSERT_HEAD(&proxy->calls, call, peers);
    struct question question = {"POST", "/mcp", headers.data, buffer_view(&body), .patient = true};
    call->http = http_call_start(proxy->server, &question, on_response, call);
}

static void on_farewell(void *owner, UNUSED const struct response *response,
                        UNUSED const struct error *err)
{
    struct proxy *proxy = owner;
    proxy->farewell = NULL;
    event_base_loopbreak(proxy->loop);
}

/* Erases the default session. Those that the model named are left to the server's limits. */
static void leave(void *owner)
{
    struct proxy *proxy = owner;
    struct question question = {"DELETE", "/mcp", proxy->conversation};
    if (!proxy->farewell)
        proxy->farewell = http_call_start(proxy->server, &question, on_farewell, proxy);
    event_base_loopexit(proxy->loop, &FAREWELL_TIMEOUT);
}

static void on_signal(UNUSED int number, UNUSED short what, void *proxy)
{
    leave(proxy);
}

static void serve(struct proxy *proxy)
{
    static const struct stdio_handlers HANDLERS = {on_message, leave};
    struct event *signals[COUNT_OF(SIGNALS)];
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        signals[i] = evsignal_new(proxy->loop, SIGNALS[i], on_signal, proxy);
        event_add(signals[i], NULL);
    }
    proxy->stdio = stdio_new(proxy->loop, &HANDLERS, proxy);

    event_base_dispatch(proxy->loop);

    while (!LIST_EMPTY(&proxy->calls))
        call_free(LIST_FIRST(&proxy->calls));
    http_call_cancel(&proxy->farewell);
    stdio_free(&proxy->stdio);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        event_free(signals[i]);
}

int remote_mcp_run(const char *url, struct error *err)
{
    AUTO_FREE char *conversation = xasprintf("Mcp-Session-Id: %s\r\n", uuid_new().text);
    struct proxy proxy = {.loop = event_base_new(), .conversation = conversation};
    signal(SIGPIPE, SIG_IGN);
    bool good = (proxy.server = server_new(proxy.loop, url, err)) &&
                privilege_drop(privilege_account(), err) == 0;
    if (good)
        serve(&proxy);
    server_free(&proxy.server);
    event_base_free(proxy.loop);
    return good ? 0 : -1;
}
