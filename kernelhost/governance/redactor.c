#include "kernelhost/governance/redactor.h"

#include "base/json_view.h"

struct needle {
    char *name;
    struct buffer text;
};

/* The end of a stream that may turn out to be a secret. It is shorter than the longest one. */
struct held {
    struct message *origin;
    struct buffer text;
};

struct redactor {
    struct needle *needles;
    size_t count;
    struct held held[2]; /* stdout, stderr */
};

static void add_needle(struct redactor *redactor, struct bytes name, struct bytes text)
{
    struct needle *needle = APPEND(redactor->needles, redactor->count);
    needle->name = bytes_dup(name);
    buffer_add_bytes(&needle->text, text);
}

struct redactor *redactor_new(const struct strings *secrets)
{
    if (!secrets->count)
        return NULL;
    struct redactor *redactor = xcalloc(1, sizeof *redactor);
    for (size_t i = 0; i < secrets->count; i++) {
        struct bytes value = bytes_of(secrets->items[i]), name;
        bytes_split(&value, '=', &name);
        if (bytes_trim(value).size)
            value = bytes_trim(value);
        if (!value.size)
            continue;
        add_needle(redactor, name, value);
        /* As repr() and json.dumps() show a value that has a line break or a backslash. */
        AUTO_BUFFER struct buffer quoted = {0};
        scan_quote(&quoted, value);
        if (quoted.size != value.size + 2)
            add_needle(redactor, name, (struct bytes){quoted.data + 1, quoted.size - 2});
    }
    if (!redactor->count)
        redactor_free(&redactor);
    return redactor;
}

void redactor_free(struct redactor **pointer)
{
    AUTO_FREE struct redactor *redactor = TAKE(*pointer);
    if (!redactor)
        return;
    for (size_t i = 0; i < redactor->count; i++) {
        free(redactor->needles[i].name);
        buffer_free(&redactor->needles[i].text);
    }
    free(redactor->needles);
    for (size_t i = 0; i < COUNT_OF(redactor->held); i++) {
        message_release(&redactor->held[i].origin);
        buffer_free(&redactor->held[i].text);
    }
}

static bool holds_secret(const struct redactor *redactor, struct bytes text)
{
    for (size_t i = 0; text.size && i < redactor->count; i++)
        if (memmem(text.data, text.size, redactor->needles[i].text.data,
                   redactor->needles[i].text.size))
            return true;
    return false;
}

/* The longest needle that `text` starts with or, if `partly`, is the start of. */
static const struct needle *match(const struct redactor *redactor, struct bytes text, bool partly)
{
    const struct needle *longest = NULL;
    for (const struct needle *needle = redactor->needles;
         needle < redactor->needles + redactor->count; needle++) {
        if (*text.data == *needle->text.data && (partly || text.size >= needle->text.size) &&
            memcmp(text.data, needle->text.data, MIN(text.size, needle->text.size)) == 0 &&
            (!longest || needle->text.size > longest->text.size))
            longest = needle;
    }
    return longest;
}

/* With `more` to come, stops at an end that could begin a secret, and returns that end. */
static struct bytes redact(const struct redactor *redactor, struct buffer *out, struct bytes text,
                           bool more)
{
    size_t plain = 0;
    while (plain < text.size) {
        const struct needle *needle = match(redactor, bytes_after(text, plain), more);
        if (!needle) {
            plain++;
            continue;
        }
        if (needle->text.size > text.size - plain)
            break;
        buffer_add(out, text.data, plain);
        buffer_printf(out, "[redacted %s]", needle->name);
        text = bytes_after(text, plain + needle->text.size);
        plain = 0;
    }
    buffer_add_bytes(out, bytes_first(text, plain));
    return bytes_after(text, plain);
}

void redactor_text(const struct redactor *redactor, struct buffer *out, struct bytes text)
{
    if (redactor)
        redact(redactor, out, text, false);
    else
        buffer_add_bytes(out, text);
}

/* Finds the next string of checked JSON, quotes included. */
static bool next_string(struct bytes json, struct bytes *string)
{
    const char *start = memchr(json.data, '"', json.size), *end = json.data + json.size;
    for (const char *at = start ? start + 1 : end; at < end; at += *at == '\\' ? 2 : 1) {
        if (*at == '"') {
            *string = (struct bytes){start, (size_t)(at + 1 - start)};
            return true;
        }
    }
    return false;
}

/* Strings are decoded first, since JSON has many spellings of one text. The rest is untouched. */
static void redact_json(const struct redactor *redactor, struct buffer *out, struct bytes json)
{
    for (struct bytes string; next_string(json, &string);) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer clean = {0};
        size_t offset = (size_t)(string.data - json.data);
        buffer_add(out, json.data, offset);
        scan_string(&text, string);
        if (holds_secret(redactor, buffer_view(&text))) {
            redact(redactor, &clean, buffer_view(&text), false);
            scan_quote(out, buffer_view(&clean));
        } else {
            buffer_add_bytes(out, string);
        }
        json = bytes_after(json, offset + string.size);
    }
    buffer_add_bytes(out, json);
}

/* A binary buffer keeps its size, which its message may state. */
static void blot(const struct redactor *redactor, struct buffer *out, struct bytes data)
{
    buffer_add_bytes(out, data);
    for (size_t at = 0; at < data.size; at++) {
        const struct needle *needle = match(redactor, bytes_after(data, at), false);
        if (needle)
            memset(out->data + at, '*', needle->text.size);
    }
}

struct message *redactor_message(const struct redactor *redactor, struct message *message)
{
    if (!redactor)
        return message_retain(message);
    AUTO_FREE struct buffer *clean = xcalloc(message->count, sizeof *clean);
    AUTO_FREE struct bytes *parts = xcalloc(message->count, sizeof *parts);
    bool changed = false;
    for (size_t i = 0; i < message->count; i++) {
        parts[i] = message->parts[i];
        if (i < PART_METADATA)
            continue;
        (i < PART_BUFFERS ? redact_json : blot)(redactor, &clean[i], parts[i]);
        parts[i] = buffer_view(&clean[i]);
        changed |= !bytes_equal(parts[i], message->parts[i]);
    }
    struct error err;
    struct message *result = changed ? message_new(message->channel, parts, message->count, &err)
                                     : message_retain(message);
    for (size_t i = 0; i < message->count; i++)
        buffer_free(&clean[i]);
    return result ? result : message_with(message, PART_CONTENT, BYTES("{}"));
}

static struct message *with_text(const struct message *stream, const struct buffer *text)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, buffer_view(text));
    return message_with_member(stream, PART_CONTENT, "text", buffer_view(&quoted));
}

static void release(struct redactor *redactor, struct held *held, message_sink *sink, void *context)
{
    AUTO_MESSAGE struct message *origin = TAKE(held->origin);
    if (!origin)
        return;
    AUTO_BUFFER struct buffer text = {0};
    redact(redactor, &text, buffer_view(&held->text), false);
    buffer_free(&held->text);
    /* It needs an id of its own: clients drop a message that they have seen. */
    AUTO_FREE char *session = scan_dup(scan_get(origin->parts[PART_HEADER], "session"));
    AUTO_MESSAGE struct message *fresh =
        message_make(CHANNEL_IOPUB, "stream", session ? session : "", NULL, BYTES("{}"));
    AUTO_MESSAGE struct message *renamed =
        message_with(origin, PART_HEADER, fresh->parts[PART_HEADER]);
    AUTO_MESSAGE struct message *rest = with_text(renamed, &text);
    sink(context, rest);
}

static void pass_stream(struct redactor *redactor, struct message *stream, message_sink *sink,
                        void *context)
{
    struct held *held = &redactor->held[scan_equals(message_field(stream, "name"), "stderr")];
    if (held->origin && !bytes_equal(held->origin->parent_id, stream->parent_id))
        release(redactor, held, sink, context);
    AUTO_BUFFER struct buffer text = held->text;
    AUTO_BUFFER struct buffer clean = {0};
    held->text = (struct buffer){0};
    message_release(&held->origin);
    scan_string(&text, message_field(stream, "text"));
    struct bytes undecided = redact(redactor, &clean, buffer_view(&text), true);
    /* The rest is redacted apart from the text, lest a secret be found within "[redacted". */
    AUTO_MESSAGE struct message *bare = with_text(stream, &(struct buffer){0});
    AUTO_MESSAGE struct message *rest = redactor_message(redactor, bare);
    AUTO_MESSAGE struct message *redacted = with_text(rest, &clean);
    if (undecided.size) {
        buffer_add_bytes(&held->text, undecided);
        held->origin = message_retain(redacted);
    }
    if (clean.size)
        sink(context, redacted);
}

void redactor_pass(struct redactor *redactor, struct message *message, message_sink *sink,
                   void *context)
{
    if (!redactor) {
        sink(context, message);
        return;
    }
    if (message_is(message, "stream")) {
        pass_stream(redactor, message, sink, context);
        return;
    }
    bool settles = message_is_status(message, "idle") || message_is(message, "input_request");
    for (struct held *held = redactor->held; held < redactor->held + COUNT_OF(redactor->held);
         held++)
        if (settles && held->origin && bytes_equal(held->origin->parent_id, message->parent_id))
            release(redactor, held, sink, context);
    AUTO_MESSAGE struct message *clean = redactor_message(redactor, message);
    sink(context, clean);
}

void redactor_flush(struct redactor *redactor, message_sink *sink, void *context)
{
    for (size_t i = 0; redactor && i < COUNT_OF(redactor->held); i++)
        release(redactor, &redactor->held[i], sink, context);
}
