#include "protocol/message.h"

#include "base/clock.h"
#include "base/json_view.h"
#include "base/random.h"

static const char *const CHANNEL_NAMES[] = {"shell", "control", "stdin", "iopub", "host"};
static const char *const PART_NAMES[] = {"header", "parent header", "metadata", "content"};

const char *channel_name(enum channel channel)
{
    return CHANNEL_NAMES[channel];
}

static struct bytes spelled(struct bytes object, const char *key)
{
    struct bytes value = scan_get(object, key);
    if (scan_type(value) != SCAN_STRING)
        return BYTES("");
    return (struct bytes){value.data + 1, value.size - 2};
}

/* One allocation: the struct, the table of parts, then their bytes. */
static struct message *assemble(enum channel channel, const struct bytes json[PART_BUFFERS],
                                const struct bytes *buffers, size_t buffer_count)
{
    size_t count = PART_BUFFERS + buffer_count, size = 0;
    for (size_t i = 0; i < count; i++)
        size += i < PART_BUFFERS ? json[i].size : buffers[i - PART_BUFFERS].size;

    struct message *message = xmalloc(sizeof *message + count * sizeof(struct bytes) + size);
    *message = (struct message){.channel = channel, .references = 1, .size = size, .count = count};
    char *to = (char *)&message->parts[count];
    for (size_t i = 0; i < count; i++) {
        struct bytes part = i < PART_BUFFERS ? json[i] : buffers[i - PART_BUFFERS];
        message->parts[i] = (struct bytes){to, part.size};
        if (part.size)
            to = mempcpy(to, part.data, part.size);
    }
    message->type = spelled(message->parts[PART_HEADER], "msg_type");
    message->id = spelled(message->parts[PART_HEADER], "msg_id");
    message->parent_id = spelled(message->parts[PART_PARENT], "msg_id");
    return message;
}

static int check_frames(struct bytes json[PART_BUFFERS], struct error *err)
{
    for (int i = 0; i < PART_BUFFERS; i++) {
        if ((i == PART_PARENT || i == PART_METADATA) && bytes_is(json[i], "null"))
            json[i] = BYTES("{}");
        if (i <= PART_PARENT && json[i].size > MESSAGE_MAX_HEADER)
            return error_set(err, "the %s is too large", PART_NAMES[i]);
        if (!scan_is_object(json[i]))
            return error_set(err, "the %s is not a JSON object", PART_NAMES[i]);
    }
    return 0;
}

/* An escape would let a type be spelled past every check that compares it. */
static bool well_named(const struct message *message)
{
    return message->id.size && message->id.size <= MESSAGE_MAX_NAME && message->type.size &&
           message->type.size <= MESSAGE_MAX_NAME && !bytes_contain(message->type, "\\");
}

struct message *message_new(enum channel channel, const struct bytes *parts, size_t count,
                            struct error *err)
{
    if (count < PART_BUFFERS || count > MESSAGE_MAX_PARTS) {
        error_set(err, "it has %zu parts, not %d to %d", count, PART_BUFFERS, MESSAGE_MAX_PARTS);
        return NULL;
    }
    struct bytes json[PART_BUFFERS];
    memcpy(json, parts, sizeof json);
    if (check_frames(json, err) < 0)
        return NULL;
    struct message *message = assemble(channel, json, parts + PART_BUFFERS, count - PART_BUFFERS);
    if (!well_named(message)) {
        message_release(&message);
        error_set(err, "the header lacks a usable msg_id or msg_type");
    }
    return message;
}

struct message *message_make(enum channel channel, const char *type, const char *session,
                             const struct message *parent, struct bytes content)
{
    AUTO_BUFFER struct buffer header = {0};
    buffer_printf(&header,
                  "{\"msg_id\":\"%s\",\"msg_type\":\"%s\",\"username\":\"kernelhost\","
                  "\"date\":\"%s\",\"version\":\"" PROTOCOL_VERSION "\",\"session\":",
                  uuid_new().text, type, timestamp_of(clock_wall()).text);
    scan_quote(&header, bytes_of(session));
    buffer_add_char(&header, '}');
    struct bytes json[] = {buffer_view(&header), parent ? parent->parts[PART_HEADER] : BYTES("{}"),
                           BYTES("{}"), content};
    return assemble(channel, json, NULL, 0);
}

struct message *message_makef(enum channel channel, const char *type, const char *session,
                              const struct message *parent, const char *format, ...)
{
    AUTO_BUFFER struct buffer content = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&content, format, arguments);
    va_end(arguments);
    return message_make(channel, type, session, parent, buffer_view(&content));
}

struct message *message_with(const struct message *message, enum part part, struct bytes value)
{
    struct bytes json[PART_BUFFERS];
    memcpy(json, message->parts, sizeof json);
    json[part] = value;
    return assemble(message->channel, json, message->parts + PART_BUFFERS,
                    message->count - PART_BUFFERS);
}

struct message *message_with_member(const struct message *message, enum part part, const char *key,
                                    struct bytes value)
{
    AUTO_BUFFER struct buffer changed = {0};
    scan_set(&changed, message->parts[part], key, value);
    return message_with(message, part, buffer_view(&changed));
}

struct message *message_retain(struct message *message)
{
    message->references++;
    return message;
}

void message_release(struct message **message)
{
    if (*message && --(*message)->references == 0)
        free(*message);
    *message = NULL;
}

bool message_is(const struct message *message, const char *type)
{
    return bytes_is(message->type, type);
}

bool message_is_status(const struct message *message, const char *state)
{
    return message->channel == CHANNEL_IOPUB && message_is(message, "status") &&
           scan_equals(message_field(message, "execution_state"), state);
}

struct bytes message_field(const struct message *message, const char *key)
{
    return scan_get(message->parts[PART_CONTENT], key);
}

struct bytes message_extra(const struct message *message, const char *key)
{
    return scan_get(scan_get(message->parts[PART_METADATA], "kernelhost"), key);
}

static size_t footprint(const struct message *message)
{
    return sizeof *message + message->count * sizeof(struct bytes) + message->size;
}

/* The capacity is a power of two, so `first` may wrap in either direction. */
static struct message **slot(const struct message_queue *queue, size_t index)
{
    return &queue->ring[(queue->first + index) & (queue->capacity - 1)];
}

struct message *message_queue_at(const struct message_queue *queue, size_t index)
{
    return index < queue->count ? *slot(queue, index) : NULL;
}

void message_queue_push(struct message_queue *queue, struct message *message)
{
    if (queue->count == queue->capacity) {
        size_t capacity = MAX(queue->capacity * 2, 8);
        struct message **ring = xcalloc(capacity, sizeof *ring);
        for (size_t i = 0; i < queue->count; i++)
            ring[i] = message_queue_at(queue, i);
        free(queue->ring);
        *queue = (struct message_queue){ring, capacity, 0, queue->count, queue->size};
    }
    *slot(queue, queue->count++) = message_retain(message);
    queue->size += footprint(message);
}

void message_queue_push_front(struct message_queue *queue, struct message *message)
{
    message_queue_push(queue, message); /* for the room and the accounts */
    queue->first--;
    *slot(queue, 0) = message;
}

struct message *message_queue_pop(struct message_queue *queue)
{
    struct message *message = message_queue_at(queue, 0);
    if (message) {
        queue->first++;
        queue->count--;
        queue->size -= footprint(message);
    }
    return message;
}

void message_queue_free(struct message_queue *queue)
{
    for (struct message *message; (message = message_queue_pop(queue));)
        message_release(&message);
    free(queue->ring);
    *queue = (struct message_queue){0};
}
