#include "kernelhost/gateway/dialects/jupyter/client_limits.h"

#include "base/base64.h"
#include "base/json_view.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"

/* Room for the two headers, and for what is added here. */
#define ENVELOPE (4 * MESSAGE_MAX_HEADER)
#define WORST_ESCAPE 6 /* a byte can become \u0000 */

#define NO_BINARY                                                                                  \
    "Jupyter's --gateway-url cannot carry binary data. A kernel that runs `kernelhost kernel "     \
    "--server URL` can."

/* Their libraries' defaults. Every one of these speaks the legacy framing alone. */
static const struct {
    const char *agent;
    struct client_limits limits;
} CLIENTS[] = {
    /* `jupyter lab --gateway-url`, which also leaves out the rate limit that guards the browser. */
    {"Tornado/",
     {.max_message = 10 * MIB, .rate = 1000, .text_only = true, .deletes_kernels = true}},
    {"aiohttp/", {.max_message = 4 * MIB}},
    {"websockets/", {.max_message = 1 * MIB}},
};

static const struct file_kind {
    const char *type, *suffix;
    bool base64;
} FILE_KINDS[] = {
    {"image/png", "png", true}, {"image/jpeg", "jpg", true},
    {"image/gif", "gif", true}, {"application/pdf", "pdf", true},
    {"image/svg+xml", "svg"},   {"text/html", "html"},
    {"text/markdown", "md"},    {NULL, "txt"},
};

struct client_limits client_limits_of(const char *agent, enum framing framing)
{
    for (size_t i = 0; agent && framing == FRAMING_LEGACY && i < COUNT_OF(CLIENTS); i++)
        if (strstr(agent, CLIENTS[i].agent))
            return CLIENTS[i].limits;
    return (struct client_limits){0};
}

struct message *fit_request(const struct client_limits *limits, struct message *message,
                            bool list_files)
{
    if (!limits->max_message || !message_is(message, "execute_request") ||
        scan_get(message->parts[PART_METADATA], "kernelhost").data)
        return message_retain(message);
    AUTO_FREE char *extras =
        xasprintf("{\"max_image\":%zu,\"files\":%s}", limits->max_message - 2 * ENVELOPE,
                  list_files ? "true" : "false");
    return message_with_member(message, PART_METADATA, "kernelhost", bytes_of(extras));
}

/* Its pictures answer the page's own messages, so a notice beside them would reach no cell. */
const char *blank_widget_notice(const struct client_limits *limits, const struct message *message)
{
    if (!limits->text_only || !message_is(message, "comm_open"))
        return NULL;
    struct bytes state = scan_get(message_field(message, "data"), "state");
    return scan_equals(scan_get(state, "_model_name"), "MPLCanvasModel")
               ? "This figure will stay blank; use %matplotlib inline. " NO_BINARY
               : NULL;
}

void split_message_free(struct split_message *split)
{
    message_queue_free(&split->messages);
    free(split->notice);
    buffer_free(&split->original);
}

static bool fits(const struct message *message, size_t limit)
{
    AUTO_BUFFER struct buffer encoded = {0};
    framing_encode(&encoded, FRAMING_LEGACY, message);
    return encoded.size < limit;
}

/* Without buffers. */
static struct message *with_content(const struct message *message, struct bytes content)
{
    struct error unreachable;
    struct bytes parts[] = {message->parts[PART_HEADER], message->parts[PART_PARENT], BYTES("{}"),
                            content};
    if (message->parts[PART_METADATA].size < MESSAGE_MAX_HEADER)
        parts[PART_METADATA] = message->parts[PART_METADATA];
    return message_new(message->channel, parts, COUNT_OF(parts), &unreachable);
}

static void split_stream(const struct message *message, size_t room, struct split_message *split)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, message_field(message, "text"));
    bool is_stderr = scan_equals(message_field(message, "name"), "stderr");
    for (struct bytes rest = buffer_view(&text), piece; rest.size;
         rest = bytes_after(rest, piece.size)) {
        piece = utf8_head(rest, room / WORST_ESCAPE);
        piece = piece.size ? piece : bytes_first(rest, room / WORST_ESCAPE);
        AUTO_BUFFER struct buffer content = {0};
        buffer_printf(&content, "{\"name\":\"%s\",\"text\":", is_stderr ? "stderr" : "stdout");
        scan_quote(&content, piece);
        buffer_add_char(&content, '}');
        AUTO_FREE char *id = xasprintf("\"%s\"", uuid_new().text);
        AUTO_MESSAGE struct message *unnamed = with_content(message, buffer_view(&content));
        AUTO_MESSAGE struct message *named =
            message_with_member(unnamed, PART_HEADER, "msg_id", bytes_of(id));
        message_queue_push(&split->messages, named);
    }
}

static void keep_original(struct bytes type, struct bytes value, struct split_message *split)
{
    const struct file_kind *kind = FILE_KINDS;
    while (kind->type && !scan_equals(type, kind->type))
        kind++;
    AUTO_BUFFER struct buffer text = {0};
    split->suffix = kind->suffix;
    if (!scan_string(&text, value)) {
        split->suffix = "json";
        buffer_add_bytes(&split->original, value);
    } else if (kind->base64) {
        base64_decode(&split->original, buffer_view(&text));
    } else {
        buffer_add_bytes(&split->original, buffer_view(&text));
    }
}

static void add_key(struct buffer *object, struct bytes key)
{
    buffer_printf(object, "%s%.*s:", object->size > 1 ? "," : "", BYTES_ARG(key));
}

/* Keeps those of an output's representations that fit. */
static void thin_bundle(struct buffer *content, const struct message *message, size_t room,
                        struct split_message *split)
{
    AUTO_BUFFER struct buffer kept = {0};
    struct bytes largest = NO_BYTES, largest_type = NO_BYTES;
    buffer_add_char(&kept, '{');
    for (struct bytes rest = message_field(message, "data"), type, value;
         scan_next_member(&rest, &type, &value);) {
        if (kept.size + type.size + value.size < room) {
            add_key(&kept, type);
            buffer_add_bytes(&kept, value);
        } else if (value.size > largest.size) {
            largest = value;
            largest_type = type;
        }
    }
    buffer_add_char(&kept, '}');
    scan_set(content, message->parts[PART_CONTENT], "data", buffer_view(&kept));
    if (largest.data)
        keep_original(largest_type, largest, split);
}

/* Keeps every member and its type, so that a client still finds the fields it needs. */
static void trim_members(struct buffer *content, const struct message *message, size_t room)
{
    buffer_add_char(content, '{');
    for (struct bytes rest = message->parts[PART_CONTENT], key, value;
         scan_next_member(&rest, &key, &value);) {
        AUTO_BUFFER struct buffer text = {0};
        add_key(content, key);
        if (content->size + value.size < room)
            buffer_add_bytes(content, value);
        else if (scan_string(&text, value))
            scan_quote(content, utf8_head(buffer_view(&text), KIB));
        else
            buffer_add_text(content, scan_type(value) == SCAN_ARRAY ? "[]" : "{}");
    }
    buffer_add_char(content, '}');
}

static void shrink(const struct message *message, size_t limit, struct split_message *split)
{
    if (message_is(message, "stream")) {
        split_stream(message, limit - ENVELOPE, split);
        return;
    }
    AUTO_BUFFER struct buffer content = {0};
    if (message_is(message, "display_data") || message_is(message, "update_display_data") ||
        message_is(message, "execute_result"))
        thin_bundle(&content, message, limit - ENVELOPE, split);
    else
        trim_members(&content, message, limit - ENVELOPE);

    AUTO_MESSAGE struct message *smaller = with_content(message, buffer_view(&content));
    if (!smaller || !fits(smaller, limit)) {
        message_release(&smaller);
        smaller = with_content(message, BYTES("{}"));
    }
    message_queue_push(&split->messages, smaller);

    /* These two only repeat the client's own code, and the error that it was already sent. */
    if (!message_is(message, "execute_input") && !message_is(message, "execute_reply"))
        split->notice = xasprintf("An output of %s was cut, because this client takes at most %s "
                                  "in one message.",
                                  size_text(message->size).text, size_text(limit).text);
}

/* A widget is told that there are no buffers, so it shows up empty and those around it work. */
static struct message *without_buffers(const struct message *message)
{
    struct bytes data = message_field(message, "data");
    if (!scan_get(data, "buffer_paths").data)
        return with_content(message, message->parts[PART_CONTENT]);
    AUTO_BUFFER struct buffer changed = {0};
    AUTO_BUFFER struct buffer content = {0};
    scan_set(&changed, data, "buffer_paths", BYTES("[]"));
    scan_set(&content, message->parts[PART_CONTENT], "data", buffer_view(&changed));
    return with_content(message, buffer_view(&content));
}

void fit(const struct client_limits *limits, const struct message *message,
         struct split_message *split)
{
    if (!limits->text_only || message->count == PART_BUFFERS) {
        shrink(message, limits->max_message, split);
        return;
    }
    AUTO_MESSAGE struct message *text = without_buffers(message);
    if (limits->max_message && !fits(text, limits->max_message)) {
        shrink(text, limits->max_message, split);
        return;
    }
    message_queue_push(&split->messages, text);
    split->notice = xstrdup("A widget's binary data was left out. " NO_BINARY);
}
