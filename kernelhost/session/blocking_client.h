/*
 * A blocking client of one session, for commands that run cells one after another. It reads what a
 * jail wrote, so the process that uses it must not be root (sandbox/privilege.h).
 */
#pragma once

#include <event2/event.h>

#include "protocol/message.h"

struct client;

#define AUTO_CLIENT AUTO(client_free)

/* Takes a socket to a supervisor. Freeing the client closes it. */
struct client *client_new(int socket);
void client_free(struct client **client);

/* The loop that turns while a call below waits, for the caller's own timers and signals. */
struct event_base *client_loop(const struct client *client);

/* The message is borrowed. */
typedef void client_listener(void *context, const struct message *message);

struct execution {
    struct bytes code;
    double timeout;           /* lowers the session's limit for this cell; 0 keeps it */
    bool silent;              /* no output, no history and no execution count */
    bool prompts;             /* it may ask for input; see client_begin */
    struct bytes expressions; /* optional user_expressions, a JSON object */
    struct bytes extras;      /* optional metadata.kernelhost, a JSON object */

    /* Optional: hears the cell's iopub messages and its reply, in the order they came. */
    client_listener *listener;
    void *context;
};

/*
 * Runs a cell without stdin, waits for its reply and its idle, and returns the reply, which the
 * caller releases. message_extra(reply, "status") is the supervisor's verdict. NULL means that the
 * session itself is gone, or that client_abandon was called; every later call then fails too.
 */
struct message *client_execute(struct client *client, const struct execution *execution,
                               struct error *err);

/*
 * The same in steps, for a cell that prompts. client_next returns each input_request, and last the
 * reply. `execution` is borrowed until then, and `value` is a JSON string.
 */
void client_begin(struct client *client, const struct execution *execution);
struct message *client_next(struct client *client, struct error *err);
void client_answer(struct client *client, struct bytes value);

/* Any other request on shell, control or host, such as "kernel_info_request" or "restart". */
struct message *client_ask(struct client *client, enum channel channel, const char *type,
                           struct bytes content, struct error *err);

/* From a callback on the loop: interrupts the running cell, or stops waiting for it. */
void client_interrupt(struct client *client);
void client_abandon(struct client *client);
