/*
 * A session as the gateway holds it: a record in the session's folder and, while it runs, one link
 * to its supervisor. A session that has ended keeps its name and files, and runs again when used.
 */
#pragma once

#include <sys/queue.h>

#include "base/random.h"
#include "kernelhost/gateway/gateway.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/session_record.h"
#include "kernelhost/state/token.h"
#include "protocol/message.h"

enum hosted_state {
    HOSTED_ENDED,
    HOSTED_STARTING,
    HOSTED_IDLE,
    HOSTED_BUSY,
};

struct hosted {
    struct gateway *gateway;
    struct record record;
    const struct recipe *recipe; /* NULL if its profile is no longer served */
    enum hosted_state state;
    double last_activity; /* wall time */
    bool deleted;         /* only a retained session can be seen so */
    unsigned connections; /* kept by the dialects that hold sockets */

    /* The rest is the core's own. */
    struct tenant *tenant; /* NULL while in stock */
    unsigned references;
    struct link *link;
    bool charged, ready;
    bool running;      /* a cell */
    char *description; /* the supervisor's last describe_reply, or NULL */
    void (*changed)(struct hosted *session, void *context); /* optional: hears of each new state */
    void *changed_context;
    TAILQ_HEAD(, call) calls;
    size_t call_count, call_size;
    struct flood egress;
    uint64_t arriving, arrived; /* bytes of uploads under way, and of all that were completed */
    TAILQ_ENTRY(hosted) peers;  /* of one tenant, or of one shelf in the stock */
    LIST_ENTRY(hosted) linked;
};

struct hosted *hosted_retain(struct hosted *session);
void hosted_release(struct hosted **session);

/* A session that nobody named goes by its id. */
bool hosted_has_name(const struct hosted *session);

/* "ended", "starting", "idle" or "busy". */
const char *hosted_state_name(const struct hosted *session);

/* Starts an ended session again, if there is room (else EAGAIN). All that follow do so too. */
int hosted_wake(struct hosted *session, struct error *err);

/* A socket of the caller's own to the supervisor. It closes when the session ends. */
int hosted_connect(struct hosted *session, struct error *err);

/*
 * Hears each message whose parent is the request, until it returns true. If the session ends first,
 * the last call has NULL. It runs only from the loop, and the message is borrowed.
 */
typedef bool hosted_listener(void *context, struct message *message);

int hosted_send(struct hosted *session, struct message *request, hosted_listener *hear,
                void *context, struct error *err);

/* Called once, from the loop. With a reply whose status is not "ok", `err` is set as well. */
typedef void hosted_answer(void *context, const struct message *reply, const struct error *err);

/* Sends a request with this JSON content, for its reply alone. `answer` may be NULL. */
int hosted_ask(struct hosted *session, enum channel channel, const char *type, struct bytes content,
               hosted_answer *answer, void *context, struct error *err);

/* Counts as activity. Neither this nor what follows wakes the session. */
void hosted_touch(struct hosted *session);

/* Ends the session and keeps its files. */
void hosted_stop(struct hosted *session);

/* Stores a dialect's own small value in record.notes under `key`. Takes it; NULL removes it. */
int hosted_note(struct hosted *session, const char *key, json_t *value, struct error *err);

/* A descriptor for one of the names in kernelhost/privileged/launcher.h, or for "." */
int hosted_open(const struct hosted *session, const char *name, int flags, struct error *err);

/* Lets a token hold ZeroMQ sockets, until hosted_review_connections finds it no longer valid. */
int hosted_open_connection(struct hosted *session, const struct token *token, hosted_answer *answer,
                           void *context, struct error *err);
void hosted_review_connections(struct hosted *session);

/* For the registry and the stock. */

/* Takes the record's contents. */
struct hosted *hosted_new(struct gateway *gateway, struct record *record);

/* Orders a supervisor, or takes a socket to one that is running. */
int hosted_launch(struct hosted *session, struct error *err);
void hosted_adopt(struct hosted *session, int socket);

/* Charges a running session to its tenant, and tells the supervisor whose it is. */
void hosted_claim(struct hosted *session, const json_t *env);

/* Closes the link as if the supervisor had. */
void hosted_let_go(struct hosted *session);

/* Refreshes `description`. False if the session is not running, and then `answer` is not called. */
bool hosted_describe(struct hosted *session, hosted_answer *answer, void *context);

/*
 * Takes a reference, ends the session, removes its folder and then calls `done`, which may be NULL.
 */
void hosted_erase(struct hosted *session, void (*done)(void *context), void *context);
