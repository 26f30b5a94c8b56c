#include "kernelhost/session/blocking_client.h"

#include "base/json_view.h"
#include "base/random.h"
#include "protocol/link.h"

struct client {
    struct event_base *loop;
    struct link *link;
    struct uuid session;
    bool failed;
    struct error failure;

    /* The request being waited for. */
    struct message *request;
    const struct execution *execution;
    struct message *prompt, *reply;
    bool idle;
};

static void on_message(void *owner, struct message *message)
{
    struct client *client = owner;
    if (!client->request || !bytes_equal(message->parent_id, client->request->id))
        return;
    if (message->channel == CHANNEL_STDIN && client->execution && client->execution->prompts) {
        message_release(&client->prompt);
        client->prompt = message_retain(message);
        return;
    }
    if (message->channel == client->request->channel && !client->reply)
        client->reply = message_retain(message);
    else if (message->channel == CHANNEL_IOPUB && !message_is(message, "execute_reply"))
        client->idle |= client->reply && message_is_status(message, "idle");
    else
        return;
    if (client->execution && client->execution->listener)
        client->execution->listener(client->execution->context, message);
}

static void on_closed(void *owner, const struct error *err)
{
    struct client *client = owner;
    client->failed = true;
    error_record(&client->failure, ERROR_FAILED, 0, "the session ended unexpectedly%s%s",
                 err ? ": " : "", err ? err->text : "");
}

struct client *client_new(int socket)
{
    static const struct link_handlers HANDLERS = {.message = on_message, .closed = on_closed};
    struct client *client = xcalloc(1, sizeof *client);
    client->loop = event_base_new();
    if (!client->loop)
        abort();
    client->session = uuid_new();
    client->link = link_new(client->loop, socket, &HANDLERS, client);
    return client;
}

void client_free(struct client **client)
{
    if (!*client)
        return;
    message_release(&(*client)->request);
    message_release(&(*client)->prompt);
    message_release(&(*client)->reply);
    link_free(&(*client)->link);
    event_base_free((*client)->loop);
    free(TAKE(*client));
}

struct event_base *client_loop(const struct client *client)
{
    return client->loop;
}

/* Only a cell's idle is waited for, since nothing else has output to come. */
static void send_request(struct client *client, struct message *request,
                         const struct execution *execution)
{
    client->request = message_retain(request);
    client->execution = execution;
    client->idle = !execution;
    if (!client->failed)
        link_send(client->link, request);
}

struct message *client_next(struct client *client, struct error *err)
{
    while (!client->failed && !(client->reply ? client->idle : client->prompt != NULL))
        event_base_loop(client->loop, EVLOOP_ONCE);
    if (!client->failed && !client->reply)
        return TAKE(client->prompt);
    message_release(&client->prompt);
    message_release(&client->request);
    if (!client->reply)
        *err = client->failure;
    return TAKE(client->reply);
}

void client_answer(struct client *client, struct bytes value)
{
    AUTO_MESSAGE struct message *answer =
        message_makef(CHANNEL_STDIN, "input_reply", client->session.text, NULL, "{\"value\":%.*s}",
                      BYTES_ARG(value));
    if (!client->failed)
        link_send(client->link, answer);
}

void client_begin(struct client *client, const struct execution *execution)
{
    struct bytes expressions = execution->expressions.size ? execution->expressions : BYTES("{}");
    AUTO_BUFFER struct buffer content = {0};
    buffer_add_text(&content, "{\"code\":");
    scan_quote(&content, execution->code);
    buffer_printf(&content,
                  ",\"silent\":%s,\"store_history\":%s,\"user_expressions\":%.*s,"
                  "\"allow_stdin\":%s,\"stop_on_error\":false}",
                  execution->silent ? "true" : "false", execution->silent ? "false" : "true",
                  BYTES_ARG(expressions), execution->prompts ? "true" : "false");
    AUTO_MESSAGE struct message *request = message_make(
        CHANNEL_SHELL, "execute_request", client->session.text, NULL, buffer_view(&content));
    AUTO_FREE char *timeout = execution->timeout > 0 ? xasprintf("%g", execution->timeout) : NULL;
    AUTO_BUFFER struct buffer extras = {0};
    scan_set(&extras, execution->extras.size ? execution->extras : BYTES("{}"), "timeout",
             bytes_of(timeout));
    AUTO_MESSAGE struct message *full =
        message_with_member(request, PART_METADATA, "kernelhost", buffer_view(&extras));
    send_request(client, full, execution);
}

struct message *client_execute(struct client *client, const struct execution *execution,
                               struct error *err)
{
    client_begin(client, execution);
    return client_next(client, err);
}

struct message *client_ask(struct client *client, enum channel channel, const char *type,
                           struct bytes content, struct error *err)
{
    AUTO_MESSAGE struct message *request =
        message_make(channel, type, client->session.text, NULL, content);
    send_request(client, request, NULL);
    return client_next(client, err);
}

void client_interrupt(struct client *client)
{
    AUTO_MESSAGE struct message *request =
        message_make(CHANNEL_CONTROL, "interrupt_request", client->session.text, NULL, BYTES("{}"));
    if (!client->failed)
        link_send(client->link, request);
}

void client_abandon(struct client *client)
{
    client->failed = true;
    error_record(&client->failure, ERROR_FAILED, EINTR, "the cell was abandoned");
}
