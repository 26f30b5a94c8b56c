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

struct budget budget_new(uint64_t limit, message_sink *emit, void *owner)
{
    return (struct budget){.limit = limit, .emit = emit, .owner = owner};
}

static uint64_t tail_room(const struct budget *budget)
{
    return MIN(budget->limit / 4, MAX_TAIL);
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

PRINTF(2, 3) static void tell(struct budget *budget, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_MESSAGE struct message *notice = stream_like(budget->last, "stderr", buffer_view(&text));
    budget->emit(budget->owner, notice);
}

static void count_cut(struct budget *budget, uint64_t size)
{
    budget->cut += size;
    if (!budget->warned)
        tell(budget,
             "\n[kernelhost: the output has reached its limit of %s. Only its end will be shown, "
             "when the cell is done; --max-output raises the limit.]\n",
             size_text(budget->limit).text);
    budget->warned = true;
}

/* Cuts from the front of the tail until it fits. */
static void trim(struct budget *budget)
{
    while (budget->held > tail_room(budget) || budget->tail.size > MAX_TAIL_MEMORY) {
        AUTO_MESSAGE struct message *oldest = message_queue_pop(&budget->tail);
        AUTO_BUFFER struct buffer text = {0};
        uint64_t size = cost(oldest, &text);
        uint64_t excess = budget->held - MIN(budget->held, tail_room(budget));
        struct bytes rest = excess && excess < text.size
                                ? utf8_tail(buffer_view(&text), text.size - excess)
                                : NO_BYTES;
        if (rest.size) {
            AUTO_MESSAGE struct message *shortened = with_text(oldest, rest);
            message_queue_push_front(&budget->tail, shortened);
        }
        budget->held -= size - rest.size;
        count_cut(budget, size - rest.size);
    }
}

static void hold(struct budget *budget, struct message *message, uint64_t size)
{
    if (message_is(message, "error")) {
        if (budget->error)
            count_cut(budget, budget->error->size);
        message_release(&budget->error);
        budget->error = budget_shorten(budget, message);
    } else if (size > tail_room(budget) && !message_is(message, "stream")) {
        count_cut(budget, size); /* without pushing out what does fit */
    } else {
        message_queue_push(&budget->tail, message);
        budget->held += size;
        trim(budget);
    }
}

void budget_add(struct budget *budget, struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t size = budget->limit && !is_exempt(message) ? cost(message, &text) : 0;
    uint64_t room = budget->overflowing ? 0 : budget->limit - tail_room(budget) - budget->passed;
    if (size <= room) {
        budget->passed += size;
        budget->emit(budget->owner, message);
        return;
    }
    budget->overflowing = true;
    message_release(&budget->last);
    budget->last = message_retain(message);

    struct bytes head = utf8_head(buffer_view(&text), room);
    if (head.size == 0) {
        hold(budget, message, size);
        return;
    }
    AUTO_MESSAGE struct message *first = with_text(message, head);
    AUTO_MESSAGE struct message *rest =
        with_text(message, bytes_after(buffer_view(&text), head.size));
    budget->emit(budget->owner, first);
    buffer_truncate(&text, 0);
    hold(budget, rest, cost(rest, &text));
}

static void add_head(struct buffer *out, struct bytes value, size_t size, const char *suffix)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, value);
    buffer_truncate(&text, utf8_head(buffer_view(&text), size).size);
    buffer_add_text(&text, suffix);
    scan_quote(out, buffer_view(&text));
}

struct message *budget_shorten(struct budget *budget, struct message *message)
{
    if (!budget->limit || message->size <= MAX(budget->limit, MIB))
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
    budget->cut += message->size - MIN(shorter->size, message->size);
    return shorter;
}

void budget_flush(struct budget *budget)
{
    if (budget->warned)
        tell(budget, "[kernelhost: %s of output (%llu bytes) was cut here.]\n",
             size_text(budget->cut).text, (unsigned long long)budget->cut);
    if (budget->error)
        message_queue_push(&budget->tail, budget->error);
    for (size_t i = 0; i < budget->tail.count; i++)
        budget->emit(budget->owner, message_queue_at(&budget->tail, i));
    message_queue_free(&budget->tail);
    message_release(&budget->error);
    message_release(&budget->last);
    budget->held = 0;
    budget->warned = false;
}
