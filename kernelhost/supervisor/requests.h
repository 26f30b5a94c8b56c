/*
 * Requests on shell and control, from their arrival to their reply and idle. What the kernel sends
 * is matched to them by its parent's id, which is the only routing there is.
 */
#pragma once

#include "kernelhost/supervisor/clients.h"

enum stage {
    STAGE_WAITING,
    STAGE_JUDGING, /* a cell, while the policy thinks */
    STAGE_ALLOWED,
    STAGE_SENT,
};

struct request {
    TAILQ_ENTRY(request) entry;
    struct supervisor *supervisor;
    struct message *message;
    struct client *client; /* NULL once it has left */
    struct buffer route;
    struct bytes lane; /* the subshell's id, or empty */
    enum stage stage;
    struct running_cell *cell; /* for execute, checkpoint and rollback, which run one at a time */
    bool busy, replied, idle;
    bool prompting;
    bool repeat;                   /* its idempotency key has been seen before */
    bool failing, doomed, settled; /* stop_on_error.c's */
    struct policy_check *check;    /* while it is being judged */
    struct event *straggler;
};

void requests_set_up(struct supervisor *s);

/* A shell, control or stdin message from a client. Returns the request if one is now waiting. */
struct request *requests_submit(struct client *client, struct bytes route, struct message *message);

/* A message from the kernel, on a Jupyter channel or in answer to a `guest_` request. */
void requests_receive(struct supervisor *s, struct message *message);

/* Starts whatever can start, later in this turn of the loop. */
void requests_advance(struct supervisor *s);

/* Interrupts what is running, or what is about to. */
void requests_interrupt(struct supervisor *s);

/*
 * The kernel is gone: ends the requests that it had, and with `all` those that wait too. Returns
 * whether a cell was told, and so the user.
 */
bool requests_abandon(struct supervisor *s, const struct stop_reason *reason, bool all);

/* Whether the kernel has a shell request or a command in hand, or one is waiting for it. */
bool requests_working(const struct supervisor *s);

/* How many cells the kernel has in hand, not counting `except`, which may be NULL. */
unsigned requests_running(const struct supervisor *s, const struct request *except);

/* Whether it is an execute_request. */
bool requests_is_cell(const struct request *request);

/* Whether it is a cell whose output someone will see: one that is not silent. */
bool requests_is_heard(const struct request *request);

/* The request that a kernel's message answers, or NULL. */
struct request *requests_parent_of(struct supervisor *s, const struct message *message);

/* `heir` may be NULL. */
void requests_hand_over(struct supervisor *s, struct client *client, struct client *heir);

/* A reply of our own making to this request. */
struct message *requests_reply(const struct request *request, struct bytes content);

/* {"status": "error", ...} with `text` as the value and the traceback. */
void requests_add_error(struct buffer *content, const char *ename, const char *text);

/* Sends whichever of busy, `reply` and idle is still owed, and frees the request. */
void requests_end(struct request *request, struct message *reply);

/* Ends it with an error that explains the ending. */
void requests_fail(struct request *request, const struct stop_reason *reason);
