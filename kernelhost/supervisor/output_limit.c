#include "kernelhost/supervisor/output_limit.h"

#include <math.h>

#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"
#include "protocol/stream.h"

#define MAX_TAIL (64 * KIB)
#define MAX_TAIL_MEMORY (8 * MIB)

/* So that a flood of empty messages is bounded too. */
#define LEAST_COST 16

struct output_limit output_limit_new(uint64_t limit, message_sink *emit, void *owner)
{
    return (struct output_limit){.limit = limit, .emit = emit, .owner = owner};
}

static uint64_t tail_room(const struct output_limit *output_limit)
{
    return MIN(output_limit->limit / 4, MAX_TAIL);
}

static bool is_exempt(const struct message *message)
{
    return message_is(message, "status") || message_is(message, "debug_event") ||
           bytes_start_with(message->type, "comm_");
}

/* Of a stream only the text counts, unless the rest of the message is out of all proportion. */
static uint64_t cost(const struct message *message, struct buffer *text)
{
    if (message_is(message, "stream")) {
        struct bytes spelled = message_field(message, "text");
        AUTO_BUFFER struct buffer raw = {0};
        if (message->size - spelled.size <= 4 * KIB && scan_string(&raw, spelled)) {
            utf8_repair(text, buffer_view(&raw)); /* as it will be once it is split */
            return MAX(text->size, 1);
        }
    }
    uint64_t envelope = message->parts[PART_HEADER].size + message->parts[PART_PARENT].size;
    return MAX(message->size - MIN(envelope, KIB), LEAST_COST);
}

static struct message *with_text(const struct message *stream, struct bytes text)
{
    return stream_like(stream, stream_name(stream->parts[PART_CONTENT]), text);
}

PRINTF(2, 3) static void tell(struct output_limit *output_limit, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_MESSAGE struct message *notice =
        stream_like(output_limit->last, "stderr", buffer_view(&text));
    output_limit->emit(output_limit->owner, notice);
}

static void count_cut(struct output_limit *output_limit, uint64_t size)
{
    output_limit->cut += size;
    if (!output_limit->warned)
        tell(output_limit,
             "\n[kernelhost: the output has reached its limit of %s. Only its end will be shown, "
             "when the cell is done; --max-output raises the limit.]\n",
             size_text(output_limit->limit).text);
    output_limit->warned = true;
}

/* Cuts from the front of the tail until it fits. */
static void trim(struct output_limit *output_limit)
{
    while (output_limit->held > tail_room(output_limit) ||
           output_limit->tail.size > MAX_TAIL_MEMORY) {
        AUTO_MESSAGE struct message *oldest = message_queue_pop(&output_limit->tail);
        AUTO_BUFFER struct buffer text = {0};
        uint64_t size = cost(oldest, &text);
        uint64_t excess = output_limit->held - MIN(output_limit->held, tail_room(output_limit));
        struct bytes rest = excess && excess < text.size
                                ? utf8_tail(buffer_view(&text), text.size - excess)
                                : NO_BYTES;
        if (rest.size) {
            AUTO_MESSAGE struct message *shortened = with_text(oldest, rest);
            message_queue_push_front(&output_limit->tail, shortened);
        }
        output_limit->held -= size - rest.size;
        count_cut(output_limit, size - rest.size);
    }
}

static void hold(struct output_limit *output_limit, struct message *message, uint64_t size)
{
    if (message_is(message, "error")) {
        if (output_limit->error)
            count_cut(output_limit, output_limit->error->size);
        message_release(&output_limit->error);
        output_limit->error = output_limit_shorten(output_limit, message);
    } else if (size > tail_room(output_limit) && !message_is(message, "stream")) {
        count_cut(output_limit, size); /* without pushing out what does fit */
    } else {
        message_queue_push(&output_limit->tail, message);
        output_limit->held += size;
        trim(output_limit);
    }
}

void output_limit_add(struct output_limit *output_limit, struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t size = output_limit->limit && !is_exempt(message) ? cost(message, &text) : 0;
    uint64_t room = output_limit->overflowing
                        ? 0
                        : output_limit->limit - tail_room(output_limit) - output_limit->passed;
    if (size <= room) {
        output_limit->passed += size;
        output_limit->emit(output_limit->owner, message);
        return;
    }
    output_limit->overflowing = true;
    message_release(&output_limit->last);
    output_limit->last = message_retain(message);

    struct bytes head = utf8_head(buffer_view(&text), room);
    if (head.size == 0) {
        hold(output_limit, message, size);
        return;
    }
    AUTO_MESSAGE struct message *first = with_text(message, head);
    AUTO_MESSAGE struct message *rest =
        with_text(message, bytes_after(buffer_view(&text), head.size));
    output_limit->emit(output_limit->owner, first);
    buffer_truncate(&text, 0);
    hold(output_limit, rest, cost(rest, &text));
}

static void add_head(struct buffer *out, struct bytes value, size_t size, const char *suffix)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    buffer_truncate(&text, utf8_head(buffer_view(&text), size).size);
    buffer_add_text(&text, suffix);
    scan_quote(out, buffer_view(&text));
}

struct message *output_limit_shorten(struct output_limit *output_limit, struct message *message)
{
    if (!output_limit->limit || message->size <= MAX(output_limit->limit, MIB))
        return message_retain(message);
    AUTO_FREE char *note = xasprintf(" [kernelhost: cut from %s; --max-output raises the limit.]",
                                     size_text(message->size).text);
    AUTO_BUFFER struct buffer value = {0};
    AUTO_BUFFER struct buffer content = {0};
    add_head(&value, message_field(message, "evalue"), MAX_TAIL, note);
    bool ok = scan_equals(message_field(message, "status"), "ok");
    buffer_printf(&content,
                  "{\"status\":\"%s\",\"execution_count\":%.0f,\"evalue\":%s,\"traceback\":[%s],"
                  "\"ename\":",
                  ok ? "ok" : "error",
                  fmin(fmax(scan_number(message_field(message, "execution_count"), 0), 0), 1e15),
                  value.data, value.data);
    add_head(&content, message_field(message, "ename"), KIB, "");
    buffer_add_char(&content, '}');
    struct bytes parts[] = {message->parts[PART_HEADER], message->parts[PART_PARENT], BYTES("{}"),
                            buffer_view(&content)};
    struct error impossible;
    struct message *shorter = message_new(message->channel, parts, COUNT_OF(parts), &impossible);
    output_limit->cut += message->size - MIN(shorter->size, message->size);
    return shorter;
}

void output_limit_flush(struct output_limit *output_limit)
{
    if (output_limit->warned)
        tell(output_limit, "[kernelhost: %s of output (%llu bytes) was cut here.]\n",
             size_text(output_limit->cut).text, (unsigned long long)output_limit->cut);
    if (output_limit->error)
        message_queue_push(&output_limit->tail, output_limit->error);
    for (size_t i = 0; i < output_limit->tail.count; i++)
        output_limit->emit(output_limit->owner, message_queue_at(&output_limit->tail, i));
    message_queue_free(&output_limit->tail);
    message_release(&output_limit->error);
    message_release(&output_limit->last);
    output_limit->held = 0;
    output_limit->warned = false;
}
