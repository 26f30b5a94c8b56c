/* One request on shell, control or host, and what can be told from the list of them. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

enum stage {
    STAGE_WAITING,
    STAGE_JUDGING, /* a cell, while the policy thinks */
    STAGE_ALLOWED,
    STAGE_SENT,
    STAGE_UNDOING, /* a cell that has failed, until the session is as it was before */
};

/* How far a request has come that saves or restores, or a cell that may be undone. */
enum snapshot_step {
    STEP_NEW,
    STEP_SAVING,
    STEP_SAVED,      /* SNAPSHOT_BEFORE, so there is a way back */
    STEP_GOING,      /* to the snapshot that was asked for, with a way back */
    STEP_GOING_ONCE, /* without */
    STEP_RETURNING,  /* to SNAPSHOT_BEFORE */
};

struct request {
    TAILQ_ENTRY(request) entry;
    struct supervisor *supervisor;
    struct message *message;
    struct client *client; /* NULL once it has left */
    struct buffer route;
    struct bytes lane; /* the subshell's id, or empty */
    enum stage stage;
    struct running_cell *cell;  /* for those that run one at a time */
    struct file_changes *files; /* if it wants to know which it changed */
    bool busy, replied, idle;
    bool prompting;
    bool repeat;     /* its idempotency key has been seen before */
    bool off_record; /* the journal could not take it, so its output and reply stay out too */
    bool cancelled;  /* so its failure stops no other cell */
    bool failing, doomed, settled; /* stop_on_error.c's */
    struct policy_check *check;    /* while it is being judged */
    enum snapshot_step snapshot_step;
    struct event *straggler;
};

/* Whether it is an execute_request. */
bool requests_is_cell(const struct request *request);

/* Whether it is a snapshot_request or a restore_request, which no kernel sees. */
bool requests_is_for_snapshots(const struct request *request);

/* Whether it is a cell whose output someone will see: one that is not silent. */
bool requests_is_heard(const struct request *request);

/* Its idempotency key as spelled, or NO_BYTES. */
struct bytes requests_key(const struct request *request);

/* The type of its reply, which the caller frees. NULL if it gets none. */
char *requests_reply_type(const struct request *request);

/* A reply of our own making, or NULL. */
struct message *requests_reply(const struct request *request, struct bytes content);

/* {"status": "error", ...} with `text` as the value and the traceback. */
void requests_add_error(struct buffer *content, const char *ename, const char *text);

/* Whether the kernel has a shell request or a command in hand, or one is waiting for it. */
bool requests_working(const struct supervisor *s);

/* The same, without those that wait. */
bool requests_in_hand(const struct supervisor *s);

/* How many cells the kernel has in hand, not counting `except`, which may be NULL. */
unsigned requests_running(const struct supervisor *s, const struct request *except);

/* The request with that msg_id, as spelled, or NULL. */
struct request *requests_find(struct supervisor *s, struct bytes id);

/* Restarts the kernel at a client's wish, which forgives all that went before. */
void requests_restart(struct supervisor *s);

/* Has whatever can start started, later in this turn of the loop. */
void requests_advance(struct supervisor *s);
