#include "kernelhost/remote/kernel.h"

#include <signal.h>

#include "base/digest.h"
#include "base/json_view.h"
#include "base/log.h"
#include "base/random.h"
#include "base/version.h"
#include "kernelhost/remote/reconnecting_socket.h"
#include "kernelhost/state/session_record.h"
#include "protocol/pending_requests.h"
#include "protocol/zeromq_server.h"
#include "sandbox/privilege.h"

static const struct timeval FAREWELL_TIMEOUT = {4}; /* Jupyter kills a kernel after 5 s */
static const struct timeval CONGESTION_CHECK = {.tv_usec = 20000};
static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

struct relay {
    struct event_base *loop;
    struct zeromq *clients;
    struct server *server;
    struct reconnecting_socket *remote_socket; /* NULL once leaving, and if the options are bad */
    struct error failure;                      /* why not */
    struct reconnecting_options options;
    struct unanswered unanswered;
    struct event *congestion;
    struct http_call *farewell;
    bool leaving, restarting;
};

static void regulate(UNUSED int fd, UNUSED short what, void *owner)
{
    struct relay *relay = owner;
    bool congested = zeromq_congested(relay->clients);
    if (relay->remote_socket)
        reconnecting_pause(relay->remote_socket, congested);
    if (congested)
        event_add(relay->congestion, &CONGESTION_CHECK);
}

static void deliver(void *owner, struct message *message)
{
    struct relay *relay = owner;
    struct bytes route = unanswered_route(&relay->unanswered, message);
    if (!route.data && message->channel != CHANNEL_IOPUB)
        return;
    if (!message_is(message, "kernel_info_reply") ||
        !scan_equals(message_field(message, "status"), "error")) {
        zeromq_send(relay->clients, route, message);
        return;
    }
    /* Without this, a client never gets as far as running the cell that would show the reason. */
    AUTO_MESSAGE struct message *info = message_with(
        message, PART_CONTENT,
        BYTES("{\"status\":\"ok\",\"protocol_version\":\"" PROTOCOL_VERSION "\",\"banner\":\"\","
              "\"implementation\":\"kernelhost\",\"implementation_version\":\"" KERNELHOST_VERSION
              "\",\"language_info\":{\"name\":\"python\",\"version\":\"\","
              "\"mimetype\":\"text/x-python\",\"file_extension\":\".py\"}}"));
    zeromq_send(relay->clients, route, info);
}

static void on_server_message(void *owner, struct message *message)
{
    struct relay *relay = owner;
    deliver(relay, message);
    unanswered_hear(&relay->unanswered, message);
    regulate(-1, 0, relay);
}

static void on_broken(void *owner, const struct error *err)
{
    struct relay *relay = owner;
    log_error(NULL, "%s", err->text);
    unanswered_fail(&relay->unanswered, err->text, deliver, relay);
}

static void on_farewell(void *owner, UNUSED const struct response *response,
                        const struct error *err)
{
    struct relay *relay = owner;
    relay->farewell = NULL;
    if (err)
        log_warning(relay->options.name, "%s", err->text);
    event_base_loopbreak(relay->loop);
}

/*
 * The kernel's own session is erased, or left for the next process to restart. A named one is left
 * running, and restarted only if that is what the user asked for.
 */
static void leave(struct relay *relay, bool restarting)
{
    if (relay->leaving)
        return;
    bool own = relay->options.fresh, farewell = relay->remote_socket && own != restarting;
    relay->leaving = true;
    relay->restarting = restarting;
    reconnecting_free(&relay->remote_socket);
    error_set(&relay->failure, "The kernel was shut down.");
    unanswered_fail(&relay->unanswered, relay->failure.text, deliver, relay);
    event_base_loopexit(relay->loop, farewell ? &FAREWELL_TIMEOUT : NULL);
    if (!farewell)
        return;
    AUTO_FREE char *path =
        xasprintf("/v1/sessions/%s%s", relay->options.name, own ? "" : "/restart");
    struct question question = {.method = own ? "DELETE" : "POST", .path = path};
    relay->farewell = http_call_start(relay->server, &question, on_farewell, relay);
}

/* Jupyter interrupts before every shutdown, which must not stop a conversation's cell. */
static bool may_interrupt(const struct relay *relay)
{
    return relay->remote_socket && (relay->options.fresh || relay->unanswered.count);
}

static void announce(struct relay *relay, const struct message *request, const char *state)
{
    AUTO_MESSAGE struct message *status =
        message_makef(CHANNEL_IOPUB, "status", unanswered_session(&relay->unanswered), request,
                      "{\"execution_state\":\"%s\"}", state);
    zeromq_send(relay->clients, NO_BYTES, status);
}

static void reply_here(struct relay *relay, struct bytes route, const struct message *request,
                       const char *type, bool restarting)
{
    AUTO_MESSAGE struct message *reply =
        message_makef(request->channel, type, unanswered_session(&relay->unanswered), request,
                      "{\"status\":\"ok\",\"restart\":%s}", restarting ? "true" : "false");
    announce(relay, request, "busy");
    zeromq_send(relay->clients, route, reply);
    announce(relay, request, "idle");
}

static void on_client_message(void *owner, struct bytes route, struct message *message)
{
    struct relay *relay = owner;
    if (message_is(message, "shutdown_request")) {
        leave(relay, scan_bool(message_field(message, "restart"), false));
        reply_here(relay, route, message, "shutdown_reply", relay->restarting);
    } else if (message_is(message, "interrupt_request") && !may_interrupt(relay)) {
        reply_here(relay, route, message, "interrupt_reply", false);
    } else {
        unanswered_add(&relay->unanswered, message, route);
        if (relay->remote_socket)
            reconnecting_send(relay->remote_socket, message);
        else
            unanswered_fail(&relay->unanswered, relay->failure.text, deliver, relay);
    }
}

static void on_signal(int number, UNUSED short what, void *owner)
{
    struct relay *relay = owner;
    if (number != SIGINT) {
        leave(relay, false);
    } else if (may_interrupt(relay)) {
        AUTO_MESSAGE struct message *request =
            message_make(CHANNEL_CONTROL, "interrupt_request", "kernelhost", NULL, BYTES("{}"));
        reconnecting_send(relay->remote_socket, request);
    }
}

/* A restart keeps the connection's key, so the next process finds this session's files again. */
static char *own_name(const struct connection *connection)
{
    AUTO_FREE char *seed = xstrdup(*connection->key ? connection->key : uuid_new().text);
    struct digest digest = digest_of(bytes_of(seed));
    return xasprintf("kernel-%.16s", digest_hex(&digest));
}

static void serve(struct relay *relay)
{
    static const struct reconnecting_handlers HANDLERS = {on_server_message, on_broken};
    struct event *signals[COUNT_OF(SIGNALS)];
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        signals[i] = evsignal_new(relay->loop, SIGNALS[i], on_signal, relay);
        event_add(signals[i], NULL);
    }
    relay->congestion = evtimer_new(relay->loop, regulate, relay);
    if (relay->server)
        relay->remote_socket =
            reconnecting_new(relay->loop, relay->server, &relay->options, &HANDLERS, relay);
    else
        log_error(NULL, "%s", relay->failure.text);

    event_base_dispatch(relay->loop);

    http_call_cancel(&relay->farewell);
    event_free(relay->congestion);
    unanswered_free(&relay->unanswered);
    zeromq_free(&relay->clients, 0.5);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        event_free(signals[i]);
}

int remote_kernel_run(struct zeromq_binding *binding, const struct remote_options *options,
                      bool *restarting, struct error *err)
{
    AUTO_FREE char *name =
        options->session ? xstrdup(options->session) : own_name(&binding->connection);
    struct relay relay = {.loop = event_base_new(),
                          .options = {name, options->profile, !options->session}};
    signal(SIGPIPE, SIG_IGN);
    if (name_allowed(name))
        relay.server = server_new(relay.loop, options->server, &relay.failure);
    else
        error_usage(&relay.failure, "a session's name has " NAME_RULE);

    bool good = privilege_drop(privilege_account(), err) == 0 &&
                (relay.clients = zeromq_serve(relay.loop, binding, on_client_message, &relay, err));
    if (good)
        serve(&relay);
    *restarting = relay.restarting;
    server_free(&relay.server);
    event_base_free(relay.loop);
    return good ? 0 : -1;
}
