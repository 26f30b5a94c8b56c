#include "kernelhost/supervisor/host_commands.h"

#include "base/json_view.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/expiry.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/requests.h"

#define MAX_AWAITED 64

enum outcome {
    FAILED = -1,
    DONE,
    LATER,    /* commands_settle answers it */
    ANSWERED, /* or needs no answer */
};

struct call {
    struct supervisor *s;
    struct client *client;
    struct message *message;
    struct buffer reply; /* if there is more to say than "ok" */
    struct error err;
};

static void answer(struct client *client, const struct message *command, struct bytes content,
                   const char *failure)
{
    AUTO_BUFFER struct buffer error = {0};
    if (failure)
        requests_add_error(&error, "Refused", failure);
    AUTO_FREE char *type = xasprintf("%.*s_reply", BYTES_ARG(command->type));
    AUTO_MESSAGE struct message *reply =
        message_make(CHANNEL_HOST, type, client->supervisor->kernel_session, command,
                     failure        ? buffer_view(&error)
                     : content.size ? content
                                    : BYTES("{\"status\":\"ok\"}"));
    client_send(client, NO_BYTES, reply);
}

void commands_settle(struct supervisor *s, const char *type, const char *failure)
{
    struct client *client;
    TAILQ_FOREACH (client, &s->clients, entry) {
        for (size_t left = client->awaited.count; left > 0; left--) {
            AUTO_MESSAGE struct message *command = message_queue_pop(&client->awaited);
            if (message_is(command, type))
                answer(client, command, NO_BYTES, failure);
            else
                message_queue_push(&client->awaited, command);
        }
    }
}

static enum outcome attach(struct call *call)
{
    client_attach(call->client, call->message);
    return ANSWERED;
}

static enum outcome ack(struct call *call)
{
    client_acknowledge(call->client, call->message);
    return ANSWERED;
}

static enum outcome interrupt(struct call *call)
{
    requests_interrupt(call->s);
    return ANSWERED;
}

static enum outcome cancel(struct call *call)
{
    struct bytes id = message_field(call->message, "msg_id");
    if (scan_type(id) != SCAN_STRING ||
        !requests_cancel(call->s, (struct bytes){id.data + 1, id.size - 2}))
        return error_set(&call->err, "no cell with that id is waiting or running");
    return DONE;
}

static void replace(char **text, char *newer)
{
    if (newer) {
        free(*text);
        *text = newer;
    }
}

static enum outcome claim(struct call *call)
{
    struct supervisor *s = call->s;
    replace(&s->tenant, scan_dup(message_field(call->message, "tenant")));
    replace(&s->name, scan_dup(message_field(call->message, "name")));
    replace(&s->prepared, scan_dup(message_field(call->message, "prepared")));
    expiry_claim(s);
    double lifetime = scan_number(message_field(call->message, "lifetime"), 0);
    if (lifetime > 0)
        expiry_set_lifetime(s, lifetime);
    struct bytes env = message_field(call->message, "env");
    if (scan_type(env) == SCAN_OBJECT) {
        replace(&s->claimed_env, bytes_dup(env));
        describe_to_jail(s);
    }
    return DONE;
}

static enum outcome describe(struct call *call)
{
    describe_session(call->s, &call->reply);
    return DONE;
}

static enum outcome touch(struct call *call)
{
    expiry_touch(call->s);
    return DONE;
}

static enum outcome restart(struct call *call)
{
    requests_restart(call->s);
    return LATER;
}

static enum outcome stop(struct call *call)
{
    call->s->disposable |= scan_bool(message_field(call->message, "now"), false);
    lifecycle_exit(&call->s->life, CAUSE_STOP);
    return DONE;
}

static void on_rested(struct supervisor *s, const char *failure)
{
    commands_settle(s, "hibernate", failure);
}

static unsigned flag_if(const struct call *call, const char *key, unsigned flag)
{
    return scan_bool(message_field(call->message, key), false) ? flag : 0;
}

/* It may be settled at once, so it waits with the others before anything is done. */
static enum outcome hibernate(struct call *call)
{
    unsigned flags =
        REST_EXIT | flag_if(call, "always", REST_ALWAYS) | flag_if(call, "whole", REST_WHOLE);
    message_queue_push(&call->client->awaited, call->message);
    if (call->s->frozen && !requests_in_hand(call->s))
        requests_freeze(call->s, false);
    if (hibernation_rest(call->s, CAUSE_REST, flags, on_rested, &call->err) < 0) {
        on_rested(call->s, call->err.text);
        if (flags & REST_ALWAYS)
            lifecycle_exit(&call->s->life, CAUSE_REST);
    }
    return ANSWERED;
}

static enum outcome freeze(struct call *call)
{
    bool frozen = scan_bool(message_field(call->message, "frozen"), true);
    if (frozen && call->s->life.phase != PHASE_RUNNING)
        return error_set(&call->err, "the kernel is not running");
    requests_freeze(call->s, frozen);
    return LATER;
}

static enum outcome approve(struct call *call)
{
    AUTO_MESSAGE struct message *cell = approval_release(call->s, call->message, &call->err);
    if (!cell)
        return FAILED;
    answer(call->client, call->message, NO_BYTES, NULL);
    if (scan_bool(message_field(call->message, "approve"), false)) {
        struct request *request = requests_submit(call->client, NO_BYTES, cell);
        if (request)
            request->stage = STAGE_ALLOWED;
    }
    return ANSWERED;
}

static enum outcome connect_zeromq(struct call *call)
{
    AUTO_FREE char *owner = scan_dup(message_field(call->message, "owner"));
    const struct connection *connection = clients_connect(call->s, owner ? owner : "", &call->err);
    if (!connection)
        return FAILED;
    buffer_add_text(&call->reply, "{\"status\":\"ok\",\"connection\":");
    connection_write(&call->reply, connection);
    buffer_add_char(&call->reply, '}');
    return DONE;
}

static enum outcome disconnect_zeromq(struct call *call)
{
    AUTO_FREE char *owner = scan_dup(message_field(call->message, "owner"));
    clients_disconnect(call->s, owner ? owner : "");
    return DONE;
}

static enum outcome settle(struct call *call)
{
    requests_submit(call->client, NO_BYTES, call->message);
    return ANSWERED;
}

static enum outcome pass_to_guest(struct call *call)
{
    const struct resolved_profile *resolved = call->s->config->setup.resolved;
    if (approval_judges(call->s) && !message_is(call->message, "guest_checkpoints"))
        return error_set(&call->err, "this session has a policy, so it only runs cells");
    if (!resolved || resolved->engine != ENGINE_PYTHON)
        return error_set(&call->err, "only the Python engine runs commands");
    expiry_claim(call->s);
    requests_submit(call->client, NO_BYTES, call->message);
    return ANSWERED;
}

static const struct {
    const char *type;
    enum outcome (*obey)(struct call *call);
} COMMANDS[] = {
    {"ack", ack},
    {"attach", attach},
    {"claim", claim},
    {"describe", describe},
    {"touch", touch},
    {"interrupt", interrupt},
    {"cancel", cancel},
    {"restart", restart},
    {"stop", stop},
    {"hibernate", hibernate},
    {"freeze", freeze},
    {"settle", settle},
    {"approve", approve},
    {"connect", connect_zeromq},
    {"disconnect", disconnect_zeromq},
};

static enum outcome obey(struct call *call)
{
    if (call->client->awaited.count >= MAX_AWAITED)
        return error_set(&call->err, "too many commands are waiting");
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (message_is(call->message, COMMANDS[i].type))
            return COMMANDS[i].obey(call);
    if (bytes_start_with(call->message->type, "guest_"))
        return pass_to_guest(call);
    return error_set(&call->err, "this session's supervisor is older than that command");
}

void commands_obey(struct client *client, struct message *message)
{
    struct call call = {client->supervisor, client, message};
    enum outcome outcome = obey(&call);
    if (outcome == LATER)
        message_queue_push(&client->awaited, message);
    else if (outcome != ANSWERED)
        answer(client, message, buffer_view(&call.reply), outcome == FAILED ? call.err.text : NULL);
    buffer_free(&call.reply);
}
