/*
 * An HTTP request, as a dialect sees it.
 *
 * A request belongs to its route's handler until that *finishes* it, at once or on any later turn
 * of the loop, with exactly one of the calls marked so. It stays valid until then even if the
 * client has left, in which case whatever is written to it goes nowhere.
 */
#pragma once

#include <stdatomic.h>

#include "base/random.h"
#include "kernelhost/gateway/http/share.h"
#include "kernelhost/state/token.h"

#define REQUEST_MAX_BODY (8 * MIB) /* unless the route streams it */
#define REQUEST_MAX_ANONYMOUS_BODY (4 * KIB)
#define REQUEST_MAX_DEPTH 32 /* of JSON in a body */
#define REQUEST_MAX_VALUES 65536
#define REQUEST_MAX_BACKLOG (64 * MIB)
#define ROUTE_MAX_CAPTURES 3
#define SIZE_UNKNOWN UINT64_MAX

struct request {
    struct gateway *gateway; /* opaque here */
    char *id;                /* the client's X-Request-Id, or one of ours */
    const struct dialect *dialect;
    void *dialect_state;
    struct token *token; /* NULL only on an open route */
    struct share *share;
    const char *method;
    bool is_old;      /* HTTP/1.0 */
    const char *path; /* decoded, without the base path */
    char *captures[ROUTE_MAX_CAPTURES];
    struct buffer body;
    uint64_t body_size; /* as announced, or SIZE_UNKNOWN */
};

enum route_flag {
    ROUTE_OPEN = 1 << 0,          /* needs no token */
    ROUTE_STREAM_BODY = 1 << 1,   /* the handler runs before the body comes, and must follow */
    ROUTE_SESSION_TOKEN = 1 << 2, /* takes a session's token too; a read-only one if it is a GET */
};

/* In a pattern, ":name" captures one segment and a final "*name" all the rest. */
struct route {
    const char *method;
    const char *pattern;
    void (*handle)(struct request *request);
    unsigned flags;
};

struct refusal {
    unsigned status;
    const char *reason; /* a machine_word */
    const char *message;
};

/* One way of speaking to the gateway. All but the name and the routes are optional. */
struct dialect {
    const char *name;
    const struct route *routes; /* ended by a zeroed row */

    /* The default is tokens_check on request_credential. */
    struct token *(*authenticate)(struct request *request);

    /* The JSON body of a refusal. The default is {"reason", "message"}. */
    json_t *(*explain)(const struct request *request, const struct refusal *refusal);

    /* State for as long as the server runs; every request is gone before `stop`. */
    void *(*start)(struct gateway *gateway);
    void (*stop)(void *state);
};

/* Follows a dialect's definition, and is all that it takes to have it served. */
#define REGISTER_DIALECT(name)                                                                     \
    __attribute__((used, section("dialects"))) static const struct dialect *const name##_entry =   \
        &(name)

/* Each gives NULL if there is none, and for all once the client has left. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* As an object of strings: the parameters whose names start with `prefix`, less that prefix. */
json_t *request_queries(const struct request *request, const char *prefix);
json_t *request_headers(const struct request *request, const char *prefix); /* in lower case */

/* The client's address, or NULL. The caller frees it. */
char *request_peer(const struct request *request);

/* All the lines of a header, trimmed and joined with commas. The caller frees it; "" for none. */
char *request_header_list(const struct request *request, const char *name);

/* From "Authorization: token T", "Authorization: Bearer T" or "?token=T". */
const char *request_credential(const struct request *request);

/* The body as a JSON object, or {} if it is empty. NULL means that the request was refused. */
json_t *request_json(struct request *request);

/* For the reply that follows. Both are copied. */
void request_add_header(struct request *request, const char *name, const char *value);

/*
 * Each of these finishes the request. `type` may be NULL; a buffer or a JSON value is taken. A
 * large reply to a client that has too many unread becomes a refusal.
 */
void request_reply_buffer(struct request *request, unsigned status, const char *type,
                          struct buffer *body);
void request_reply(struct request *request, unsigned status, const char *type, struct bytes body);
void request_reply_json(struct request *request, unsigned status, json_t *value);
void request_reply_empty(struct request *request, unsigned status);
void request_refuse(struct request *request, unsigned status, const char *reason,
                    const char *format, ...) PRINTF(4, 5);

/*
 * Finishes it with the status that fits: 400 for ERROR_USAGE, else by the error's number, as 403
 * for EACCES, 404 for ENOENT, 409 for EEXIST, 413 for EDQUOT and 429 for EAGAIN; otherwise 500.
 */
void request_fail(struct request *request, const struct error *err);

/*
 * Finishes it with a file, or the Range asked for, as an inert attachment that is read off the
 * loop. Takes the descriptor.
 */
void request_send_file(struct request *request, int fd, const char *name);

/*
 * All are optional. They run only from the loop, never from inside a call made here, never once the
 * request is finished, and each may finish it.
 */
struct request_handlers {
    /*
     * The client left or fell REQUEST_MAX_BACKLOG behind, its token was revoked, or the server is
     * stopping. The request must still be finished; an upgraded one at once.
     */
    void (*gone)(void *context);

    /* With ROUTE_STREAM_BODY: the next piece, and then NO_BYTES for the end. */
    void (*body)(void *context, struct bytes piece);

    /* All that request_write was given has left. */
    void (*drained)(void *context);

    /*
     * After request_upgrade: a non-blocking socket in clear text, and what was already read from
     * it. The socket is borrowed until request_end, and watching it for the client's leaving is
     * yours.
     */
    void (*upgraded)(void *context, int socket, struct bytes early);
};

/* `handlers` must outlive the request. */
void request_follow(struct request *request, const struct request_handlers *handlers,
                    void *context);

/* Stops or resumes the pieces of a streamed body. */
void request_pause(struct request *request, bool paused);

/* Begins a reply of `size` bytes, or SIZE_UNKNOWN, that is sent as it is written. */
void request_stream(struct request *request, unsigned status, const char *type, uint64_t size);
void request_write(struct request *request, struct bytes piece);

/* Answers 101 with the headers added so far. `upgraded` or `gone` follows. */
void request_upgrade(struct request *request);

/*
 * Counts `size` bytes, in place of the last call's, as in flight for the tenant until the request
 * is gone. False if the tenant is then past its limit.
 */
bool request_charge(struct request *request, size_t size);

/*
 * Books that many seconds of the client's time, and returns how long to wait before using them.
 * A turn is several times as long as its work, so one client cannot fill the loop and a processor.
 * A client that has the server to itself never waits.
 */
double request_take_turn(const struct request *request, double length);

/* As buffer_free, but on a thread if that would hold up the loop. */
void request_discard(struct request *request, struct buffer *buffer);

/*
 * Runs a long job in its turn among the client's. `work` is skipped if the request has been
 * abandoned, and should give up when it sees that; `done` always runs.
 */
void request_work(struct request *request, job_step *work, job_step *done, void *job);

/* A flag that turns true when the client has left or was cut off. Any thread may read it. */
const atomic_bool *request_abandoned(const struct request *request);

/* Finishes a streamed or upgraded request, or any whose client is gone. */
void request_end(struct request *request);

/* Finishes it by dropping the connection, so that what was sent cannot pass for whole. */
void request_abort(struct request *request);
