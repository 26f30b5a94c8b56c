#include "protocol/websocket_framing.h"

#include "base/json_view.h"

static const char *const LEGACY_KEYS[PART_BUFFERS] = {"header", "parent_header", "metadata",
                                                      "content"};

/* Both binary forms are a count, a table of offsets and the pieces. They differ only in this. */
struct layout {
    size_t width;
    bool big_endian;
    bool lists_end; /* the last offset is the payload's size, and starts no piece */
};

static const struct layout LAYOUTS[] = {
    [FRAMING_LEGACY] = {sizeof(uint32_t), true, false},
    [FRAMING_V1] = {sizeof(uint64_t), false, true},
};

static unsigned shift_of(const struct layout *layout, size_t byte)
{
    return 8 * (unsigned)(layout->big_endian ? layout->width - 1 - byte : byte);
}

static void add_number(struct buffer *out, const struct layout *layout, uint64_t number)
{
    char raw[sizeof number];
    for (size_t i = 0; i < layout->width; i++)
        raw[i] = (char)(number >> shift_of(layout, i));
    buffer_add(out, raw, layout->width);
}

static uint64_t number_at(struct bytes payload, const struct layout *layout, size_t index)
{
    const unsigned char *raw = (const unsigned char *)payload.data + index * layout->width;
    uint64_t number = 0;
    for (size_t i = 0; i < layout->width; i++)
        number |= (uint64_t)raw[i] << shift_of(layout, i);
    return number;
}

static void join(struct buffer *out, const struct layout *layout, struct bytes first,
                 const struct bytes *rest, size_t count)
{
    size_t offsets = 1 + count + layout->lists_end;
    size_t offset = (1 + offsets) * layout->width;
    add_number(out, layout, offsets);
    for (size_t i = 0; i < offsets; i++) {
        add_number(out, layout, offset);
        if (i <= count)
            offset += i ? rest[i - 1].size : first.size;
    }
    buffer_add_bytes(out, first);
    for (size_t i = 0; i < count; i++)
        buffer_add_bytes(out, rest[i]);
}

/* Returns at least one piece, in an array that the caller frees. */
static struct bytes *split(struct bytes payload, const struct layout *layout, size_t *count,
                           struct error *err)
{
    uint64_t offsets = payload.size >= layout->width ? number_at(payload, layout, 0) : 0;
    if (offsets <= layout->lists_end || offsets > MESSAGE_MAX_PARTS + 2 ||
        (1 + offsets) * layout->width > payload.size) {
        error_set(err, "its table of offsets is damaged");
        return NULL;
    }
    *count = offsets - layout->lists_end;
    AUTO_FREE struct bytes *pieces = xcalloc(*count, sizeof *pieces);
    for (size_t i = 0; i < *count; i++) {
        uint64_t start = number_at(payload, layout, 1 + i);
        uint64_t end = i + 1 < offsets ? number_at(payload, layout, 2 + i) : payload.size;
        if (start > end || end > payload.size) {
            error_set(err, "an offset points outside it");
            return NULL;
        }
        pieces[i] = (struct bytes){payload.data + start, end - start};
    }
    return TAKE(pieces);
}

/* Python's clients look for the id and the type at the top level. */
static void add_legacy_object(struct buffer *out, const struct message *message)
{
    buffer_printf(out, "{\"channel\":\"%s\",\"msg_id\":", channel_name(message->channel));
    scan_add_strict(out, scan_get(message->parts[PART_HEADER], "msg_id"), false);
    buffer_add_text(out, ",\"msg_type\":");
    scan_quote(out, message->type);
    for (int i = 0; i < PART_BUFFERS; i++) {
        buffer_printf(out, ",\"%s\":", LEGACY_KEYS[i]);
        scan_add_strict(out, message->parts[i], false);
    }
    buffer_add_text(out, message->count == PART_BUFFERS ? ",\"buffers\":[]}" : "}");
}

bool framing_is_binary(enum framing framing, const struct message *message)
{
    return framing == FRAMING_V1 || message->count > PART_BUFFERS;
}

void framing_encode(struct buffer *out, enum framing framing, const struct message *message)
{
    if (framing == FRAMING_V1) {
        join(out, &LAYOUTS[framing], bytes_of(channel_name(message->channel)), message->parts,
             message->count);
    } else if (framing_is_binary(framing, message)) {
        AUTO_BUFFER struct buffer object = {0};
        add_legacy_object(&object, message);
        join(out, &LAYOUTS[framing], buffer_view(&object), message->parts + PART_BUFFERS,
             message->count - PART_BUFFERS);
    } else {
        add_legacy_object(out, message);
    }
}

static struct message *on_channel(struct bytes name, const struct bytes *parts, size_t count,
                                  struct error *err)
{
    for (enum channel channel = 0; channel < CHANNEL_HOST; channel++)
        if (bytes_is(name, channel_name(channel)))
            return message_new(channel, parts, count, err);
    error_set(err, "its channel is not shell, control, stdin or iopub");
    return NULL;
}

static struct message *decode_legacy(struct bytes object, const struct bytes *buffers, size_t count,
                                     struct error *err)
{
    if (!scan_is_object(object)) {
        error_set(err, "it is not a JSON object");
        return NULL;
    }
    AUTO_FREE struct bytes *parts = xcalloc(PART_BUFFERS + count, sizeof *parts);
    AUTO_BUFFER struct buffer channel = {0};
    for (size_t i = 0; i < PART_BUFFERS + count; i++)
        parts[i] = i < PART_BUFFERS ? BYTES("{}") : buffers[i - PART_BUFFERS];
    for (struct bytes rest = object, key, value; scan_next_member(&rest, &key, &value);) {
        for (int i = 0; i < PART_BUFFERS; i++)
            if (scan_equals(key, LEGACY_KEYS[i]))
                parts[i] = value;
        if (scan_equals(key, "channel"))
            scan_string(&channel, value);
    }
    return on_channel(channel.size ? buffer_view(&channel) : BYTES("shell"), parts,
                      PART_BUFFERS + count, err);
}

struct message *framing_decode(enum framing framing, struct bytes payload, struct error *err)
{
    /* No count of parts reaches the first byte of a big-endian u32, and no JSON starts with NUL. */
    if (framing == FRAMING_LEGACY && (payload.size == 0 || payload.data[0] != '\0'))
        return decode_legacy(payload, NULL, 0, err);

    size_t count;
    AUTO_FREE struct bytes *pieces = split(payload, &LAYOUTS[framing], &count, err);
    if (!pieces)
        return NULL;
    if (framing == FRAMING_LEGACY)
        return decode_legacy(pieces[0], pieces + 1, count - 1, err);
    return on_channel(pieces[0], pieces + 1, count - 1, err);
}
