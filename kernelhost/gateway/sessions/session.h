/*
 * A session as the gateway holds it: a record in the session's folder and, while it runs, one link
 * to its supervisor. A session that has ended keeps its name and files, and runs again when used.
 */
#pragma once

#include <sys/queue.h>

#include "base/random.h"
#include "kernelhost/gateway/sessions/context.h"
#include "kernelhost/state/audit.h"
#include "kernelhost/state/session_record.h"
#include "kernelhost/state/token.h"
#include "protocol/message.h"

enum session_status {
    SESSION_ENDED,
    SESSION_STARTING,
    SESSION_IDLE,
    SESSION_BUSY,
};

struct gateway_session;

/* Hears of each new state, and of a failure to start. */
typedef void session_watcher(struct gateway_session *session, void *context);

struct pending_calls {
    TAILQ_HEAD(, call) list;
    size_t count, size;
};

/* Seconds, of the supervisor that is running. */
struct cpu_meter {
    double seen, before_cell;
    bool inherited; /* from an earlier gateway, which counted what it has used so far */
};

/* Bytes. */
struct arrivals {
    uint64_t arriving, arrived; /* of uploads under way, and of all that were completed */
    uint64_t measured;          /* in the workspace, when so many had arrived: */
    uint64_t arrived_by_then;
    double trusted_until;
};

/* The latest, for an operator. */
struct started_cell {
    char *code; /* its beginning, redacted; NULL if this gateway did not see it start */
    double started;
    struct strings shown_to; /* ids of tokens */
};

struct gateway_session {
    struct gateway *gateway;
    struct record record;
    const struct resolved_profile *resolved; /* NULL if its profile is no longer served */
    enum session_status state;
    double last_activity; /* wall time */
    bool deleted;         /* only a retained session can be seen so */
    unsigned connections; /* kept by the dialects that hold sockets */

    struct started_cell cell;
    struct tenant *tenant; /* NULL while in stock */

    /* Each of the rest is written only by the file that is named. */

    /* session.c */
    unsigned references;
    struct link *link;
    bool charged, ready;
    bool running;      /* a cell */
    char *description; /* the supervisor's last describe_reply, or NULL */
    bool failed;       /* to start, while in stock */
    session_watcher *changed;
    void *changed_context;
    struct rate_limit egress;
    LIST_ENTRY(gateway_session) linked;

    struct {
        bool going, waiting; /* to rest, and for a place */
        double refused_at;   /* its last_activity, when it last would not go */
    } rest;                  /* rest.c */

    bool prepares, awaits_prepared; /* prepared.c */

    struct pending_calls calls;              /* pending_calls.c */
    struct cpu_meter cpu;                    /* usage.c */
    uint64_t disk_charged;                   /* usage.c */
    bool refreshing;                         /* usage.c */
    struct arrivals arrivals;                /* upload.c */
    size_t record_weight;                    /* storage.c */
    LIST_HEAD(, named_execution) executions; /* named_execution.c */
    TAILQ_ENTRY(gateway_session) stocked;    /* warm_pool.c */
};

struct gateway_session *session_retain(struct gateway_session *session);
void session_release(struct gateway_session **session);

/* A session that nobody named goes by its id. */
bool session_has_name(const struct gateway_session *session);

static inline bool session_is_running(const struct gateway_session *session)
{
    return session->link != NULL;
}

/* Visits each tenant's running sessions, at no cost for those that have ended. It may delete. */
void sessions_running(struct gateway *gateway, void (*visit)(struct gateway_session *session));

/* "ended", "starting", "idle" or "busy". */
const char *session_status_name(const struct gateway_session *session);

/* Starts an ended session again, if there is room (else EAGAIN). All that follow do so too. */
int session_wake(struct gateway_session *session, struct error *err);

/* A socket of the caller's own to the supervisor. It closes when the session ends. */
int session_open_socket(struct gateway_session *session, struct error *err);

/*
 * Hears each message whose parent is the request, until it returns true. If the session ends first,
 * the last call has NULL. It runs only from the loop, and the message is borrowed.
 */
typedef bool session_listener(void *context, struct message *message);

int session_send(struct gateway_session *session, struct message *request, session_listener *hear,
                 void *context, struct error *err);

/* Called once, from the loop. With a reply whose status is not "ok", `err` is set as well. */
typedef void session_answer(void *context, const struct message *reply, const struct error *err);

/* Sends a request with this JSON content, for its reply alone. `answer` may be NULL. */
int session_ask(struct gateway_session *session, enum channel channel, const char *type,
                struct bytes content, session_answer *answer, void *context, struct error *err);

/* The same for a request that is already made. */
int session_ask_with(struct gateway_session *session, struct message *request,
                     session_answer *answer, void *context, struct error *err);

/* Counts as activity. Neither this nor what follows wakes the session. */
void session_touch(struct gateway_session *session);

/* Ends the session and keeps its files. */
void session_stop(struct gateway_session *session);

/*
 * Stores a dialect's own small value in record.notes under `key`. Takes it; NULL removes it. The
 * reply to the request that is being handled waits for the disk, and fails if the disk does.
 */
int session_note(struct gateway_session *session, const char *key, json_t *value,
                 struct error *err);

/* Fails for a session that was deleted (ENOENT), or whose record is damaged (EUCLEAN). */
int session_check(const struct gateway_session *session, struct error *err);

/* A descriptor for one of the names in kernelhost/session/folder.h, or for "." */
int session_open_file(const struct gateway_session *session, const char *name, int flags,
                      struct error *err);

/* How a thread finds a session's workspace, which may be on a filesystem that does not answer. */
struct workspace_place {
    int sessions;
    struct uuid id;
    char *tenant_folder; /* owned; NULL for one in the session's own folder */
    size_t trusted;      /* so much of that path is the operator's, and may have links in it */
};

struct workspace_place workspace_place_of(const struct gateway_session *session);
int workspace_place_open(struct workspace_place *place, struct error *err);

/* Lets a token hold ZeroMQ sockets, until session_review_grants finds it no longer valid. */
int session_grant_zeromq(struct gateway_session *session, const struct token *token,
                         session_answer *answer, void *context, struct error *err);
void session_review_grants(struct gateway_session *session);
