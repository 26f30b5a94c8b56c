#include "kernelhost/supervisor/clients.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/json_view.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/supervisor/host_commands.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/requests.h"
#include "protocol/stream.h"
#include "protocol/zeromq_socket.h"

#define MAX_CLIENTS 256
#define MAX_AWAY 16
#define MAX_CONNECTIONS 4
#define LEAST_BACKLOG (64 * MIB)
#define OWNER_BACKLOG (8 * MIB)
#define CONGESTION_POLL 0.02
#define FAREWELL 1.0

/* A whole cell's output fits, so a client that is merely late loses nothing. */
static size_t max_backlog(const struct supervisor *s)
{
    return MAX(LEAST_BACKLOG, 2 * s->limits->max_output);
}

static struct client *client_new(struct supervisor *s)
{
    struct client *client = xcalloc(1, sizeof *client);
    client->supervisor = s;
    TAILQ_INSERT_TAIL(&s->clients, client, entry);
    s->client_count++;
    return client;
}

static void client_free(struct client *client, struct client *heir)
{
    struct supervisor *s = client->supervisor;
    TAILQ_REMOVE(&s->clients, client, entry);
    s->client_count--;
    requests_hand_over(s, client, heir);
    link_free(&client->link);
    zeromq_close(&client->zeromq, 0);
    binding_free(&client->binding);
    message_queue_free(&client->kept);
    message_queue_free(&client->awaited);
    free(client->name);
    free(client);
}

static bool is_away(const struct client *client)
{
    return !client->link && !client->zeromq;
}

static void forget_oldest_away(struct supervisor *s)
{
    struct client *client, *oldest = NULL;
    size_t away = 0;
    TAILQ_FOREACH (client, &s->clients, entry)
        if (is_away(client) && away++ == 0)
            oldest = client;
    if (away > MAX_AWAY)
        client_free(oldest, NULL);
}

static void on_closed(void *owner, const struct error *err)
{
    struct client *client = owner;
    struct supervisor *s = client->supervisor;
    bool was_owner = client->owner;
    if (err)
        log_warning(s->config->id, "dropped a client: %s", err->text);
    if (client->name) {
        link_free(&client->link);
        client->owner = false;
        forget_oldest_away(s);
    } else {
        client_free(client, NULL);
    }
    if (was_owner && !(supervisor_is_detached(s) && s->claimed)) {
        /* Whoever follows a killed `kernel` needs its ports at once. */
        TAILQ_FOREACH (client, &s->clients, entry)
            zeromq_close(&client->zeromq, 0);
        if (s->config->setup.binding)
            binding_close(s->config->setup.binding);
        lifecycle_exit(&s->life, CAUSE_STOP);
    }
}

static void on_zeromq(void *owner, struct bytes route, struct message *message)
{
    requests_submit(owner, route, message);
}

static void on_message(void *owner, struct message *message)
{
    if (message->channel == CHANNEL_HOST)
        commands_obey(owner, message);
    else if (message->channel != CHANNEL_IOPUB)
        requests_submit(owner, NO_BYTES, message);
}

static struct client *add_socket(struct supervisor *s, int socket)
{
    static const struct link_handlers handlers = {.message = on_message, .closed = on_closed};
    struct client *client = client_new(s);
    client->link = link_new(s->loop, socket, &handlers, client);
    return client;
}

static struct client *add_zeromq(struct supervisor *s, struct zeromq_binding *binding,
                                 struct error *err)
{
    struct client *client = client_new(s);
    client->hears_all = true;
    client->zeromq = zeromq_serve(s->loop, binding, on_zeromq, client, err);
    if (client->zeromq)
        return client;
    client_free(client, NULL);
    return NULL;
}

static void on_connection(int listener, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    AUTO_CLOSE int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0 && s->client_count < MAX_CLIENTS)
        add_socket(s, take_fd(&socket));
}

/*
 * The jail waits for the one client that a local session has, and for ZeroMQ, which cannot drop a
 * single peer. Any other client that falls behind is disconnected instead.
 */
static bool is_congested(struct client *client)
{
    if (client->zeromq)
        return zeromq_congested(client->zeromq);
    return client->owner && !supervisor_is_detached(client->supervisor) &&
           link_backlog(client->link) > OWNER_BACKLOG;
}

static void on_congestion_poll(UNUSED int fd, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    struct client *client;
    bool congested = false;
    TAILQ_FOREACH (client, &s->clients, entry)
        congested |= is_congested(client);
    jail_link_hold(s, HOLD_CONGESTION, congested);
    if (congested)
        timer_start(s->congestion_timer, CONGESTION_POLL);
}

int clients_set_up(struct supervisor *s, struct error *err)
{
    const struct session_config *config = s->config;
    s->congestion_timer = evtimer_new(s->loop, on_congestion_poll, s);
    add_socket(s, config->owner)->owner = true;
    if (supervisor_is_detached(s))
        event_add(event_new(s->loop, config->listener, EV_READ | EV_PERSIST, on_connection, s),
                  NULL);
    return !config->setup.binding || add_zeromq(s, config->setup.binding, err) ? 0 : -1;
}

void clients_close(struct supervisor *s)
{
    for (struct client *client; (client = TAILQ_FIRST(&s->clients));) {
        if (client->link)
            link_flush(client->link, FAREWELL);
        zeromq_close(&client->zeromq, FAREWELL);
        client_free(client, NULL);
    }
    wires_finish();
}

/* Past the cap only what ends a request is kept, so that the client is not left waiting. */
static void keep(struct client *client, struct message *message)
{
    bool vital = message->channel != CHANNEL_IOPUB || message_is(message, "status");
    if (client->kept.size <= max_backlog(client->supervisor) + (vital ? 4 * MIB : 0))
        message_queue_push(&client->kept, message);
    else
        client->dropped++;
}

void client_send(struct client *client, struct bytes route, struct message *message)
{
    if (!client)
        return;
    struct supervisor *s = client->supervisor;
    if (client->zeromq) {
        zeromq_send(client->zeromq, route, message);
    } else {
        if (client->link && MAX(link_backlog(client->link), client->kept.size) > max_backlog(s))
            link_abandon(client->link);
        if (client->link)
            link_send(client->link, message);
        if (client->name && message->channel != CHANNEL_HOST)
            keep(client, message);
    }
    if (!(s->holds & HOLD_CONGESTION) && is_congested(client))
        on_congestion_poll(-1, 0, s);
}

void clients_broadcast(struct supervisor *s, struct client *asker, struct message *message)
{
    struct client *client;
    TAILQ_FOREACH (client, &s->clients, entry)
        if (client->hears_all || client == asker)
            client_send(client, NO_BYTES, message);
}

void clients_notify(struct supervisor *s, const char *type, const char *format, ...)
{
    AUTO_BUFFER struct buffer content = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&content, format, arguments);
    va_end(arguments);
    AUTO_MESSAGE struct message *notice =
        message_make(CHANNEL_HOST, type, s->kernel_session, NULL, buffer_view(&content));
    struct client *client;
    TAILQ_FOREACH (client, &s->clients, entry)
        if (client->watches)
            client_send(client, NO_BYTES, notice);
}

static struct client *find(struct supervisor *s, const char *name, bool zeromq)
{
    struct client *client;
    TAILQ_FOREACH (client, &s->clients, entry)
        if (client->name && same(client->name, name) && zeromq == (client->binding != NULL))
            break;
    return client;
}

static void resume(struct client *client, struct client *earlier)
{
    struct message *last = message_queue_at(&earlier->kept, earlier->kept.count - 1);
    if (earlier->dropped && last) {
        AUTO_FREE char *text =
            xasprintf("[kernelhost: %zu messages were dropped while this client was away.]\n",
                      earlier->dropped);
        AUTO_MESSAGE struct message *notice = stream_like(last, "stderr", bytes_of(text));
        message_queue_push_front(&earlier->kept, notice);
    }
    client->kept = earlier->kept;
    earlier->kept = (struct message_queue){0};
    client->owner |= earlier->owner;
    client_free(earlier, client);
    for (size_t i = 0; i < client->kept.count; i++)
        link_send(client->link, message_queue_at(&client->kept, i));
}

void client_attach(struct client *client, const struct message *attach)
{
    client->hears_all = scan_equals(message_field(attach, "iopub"), "all");
    client->watches = scan_bool(message_field(attach, "watch"), false);
    char *name = client->name ? NULL : scan_dup(message_field(attach, "name"));
    if (!name)
        return;
    struct client *earlier = find(client->supervisor, name, false);
    client->name = name;
    if (earlier)
        resume(client, earlier);
}

void client_acknowledge(struct client *client, const struct message *ack)
{
    double count = scan_number(message_field(ack, "count"), 0);
    for (; (double)client->acknowledged < count && client->kept.count; client->acknowledged++)
        message_release(&(struct message *){message_queue_pop(&client->kept)});
}

const struct connection *clients_connect(struct supervisor *s, const char *owner, struct error *err)
{
    struct client *client = find(s, owner, true);
    if (client)
        return &client->binding->connection;
    size_t open = 0;
    TAILQ_FOREACH (client, &s->clients, entry)
        open += client->binding != NULL;
    if (open == MAX_CONNECTIONS) {
        error_set(err, "this session already has %d connection files", MAX_CONNECTIONS);
        return NULL;
    }
    AUTO(binding_free) struct zeromq_binding *binding = binding_fresh(err);
    if (!binding || !(client = add_zeromq(s, binding, err)))
        return NULL;
    client->name = xstrdup(owner);
    client->binding = TAKE(binding);
    return &client->binding->connection;
}

void clients_disconnect(struct supervisor *s, const char *owner)
{
    struct client *client = find(s, owner, true);
    if (client)
        client_free(client, NULL);
}
