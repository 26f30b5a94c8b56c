/*
 * A Jupyter message: a channel, four JSON frames and any buffers, all kept as the bytes that
 * arrived. A message is immutable and counted, so one can wait in many queues at once.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define PROTOCOL_VERSION "5.4"

#define MESSAGE_MAX_PARTS 4096
#define MESSAGE_MAX_HEADER (16 * KIB)
#define MESSAGE_MAX_NAME 255 /* of a msg_id or msg_type, as spelled */

enum channel {
    CHANNEL_SHELL,
    CHANNEL_CONTROL,
    CHANNEL_STDIN,
    CHANNEL_IOPUB,
    CHANNEL_HOST, /* between kernelhost's own processes; never on ZeroMQ or a WebSocket */
    CHANNEL_COUNT,
};

enum part {
    PART_HEADER,
    PART_PARENT,
    PART_METADATA,
    PART_CONTENT,
    PART_BUFFERS, /* the first of them */
};

struct message {
    enum channel channel;
    unsigned references;
    size_t size;       /* of all parts */
    struct bytes type; /* these three as spelled, without quotes */
    struct bytes id;
    struct bytes parent_id; /* empty without a parent */
    size_t count;
    struct bytes parts[];
};

#define AUTO_MESSAGE AUTO(message_release)

/* The message is borrowed. */
typedef void message_sink(void *owner, struct message *message);

/*
 * Copies parts that came from a peer, after checking that each JSON frame is exactly one object
 * and that the header names an id and a type. A null parent or metadata becomes {}.
 */
struct message *message_new(enum channel channel, const struct bytes *parts, size_t count,
                            struct error *err);

/*
 * A message of our own, with a fresh id and the present time. `session` is the header's, `parent`
 * may be NULL, and `content` must be a JSON object.
 */
struct message *message_make(enum channel channel, const char *type, const char *session,
                             const struct message *parent, struct bytes content);

/* The same with printf-made content. Quote any text in it with scan_quote first. */
struct message *message_makef(enum channel channel, const char *type, const char *session,
                              const struct message *parent, const char *format, ...) PRINTF(5, 6);

/* A copy with one JSON frame replaced by an object of our own making. */
struct message *message_with(const struct message *message, enum part part, struct bytes value);

/* A copy with one member of one JSON frame set, as scan_set does. */
struct message *message_with_member(const struct message *message, enum part part, const char *key,
                                    struct bytes value);

struct message *message_retain(struct message *message);
void message_release(struct message **message);

bool message_is(const struct message *message, const char *type);

/* Whether this is the iopub status that announces `state`, such as "idle". */
bool message_is_status(const struct message *message, const char *state);

/* A member of the content, as base/json_view.h gives it. */
struct bytes message_field(const struct message *message, const char *key);

/* A member of metadata.kernelhost, where our own additions to requests and replies live. */
struct bytes message_extra(const struct message *message, const char *key);

const char *channel_name(enum channel channel);

/* First in, first out. Starts zeroed. */
struct message_queue {
    struct message **ring;
    size_t capacity, first, count;
    size_t size; /* memory held, for the owner's cap */
};

/* Pushing adds a reference; popping hands it to the caller, or gives NULL. */
void message_queue_push(struct message_queue *queue, struct message *message);
void message_queue_push_front(struct message_queue *queue, struct message *message);
struct message *message_queue_pop(struct message_queue *queue);
struct message *message_queue_at(const struct message_queue *queue, size_t index);
void message_queue_free(struct message_queue *queue);
