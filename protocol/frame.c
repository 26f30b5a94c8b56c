#include "protocol/frame.h"

#include <endian.h>

#include "base/units.h"

struct prefix {
    uint32_t size;
    uint8_t channel;
    uint8_t zero;
    uint16_t count;
};

_Static_assert(sizeof(struct prefix) == FRAME_PREFIX, "the prefix has no padding");

static struct prefix read_prefix(const char *raw)
{
    struct prefix prefix;
    memcpy(&prefix, raw, sizeof prefix);
    prefix.size = le32toh(prefix.size);
    prefix.count = le16toh(prefix.count);
    return prefix;
}

bool frame_may_begin(const char raw[FRAME_PREFIX])
{
    struct prefix prefix = read_prefix(raw);
    return prefix.channel < CHANNEL_COUNT && !prefix.zero && prefix.count >= PART_BUFFERS &&
           prefix.count <= MESSAGE_MAX_PARTS && prefix.count * sizeof(uint32_t) <= prefix.size;
}

int frame_measure(const char raw[FRAME_PREFIX], size_t *size, struct error *err)
{
    struct prefix prefix = read_prefix(raw);
    if (prefix.size > FRAME_MAX - FRAME_PREFIX)
        return error_set(err, "a message of %s is past the limit of %s",
                         size_text(prefix.size).text, size_text(FRAME_MAX).text);
    if (!frame_may_begin(raw))
        return error_set(err, "a frame is damaged");
    *size = FRAME_PREFIX + prefix.size;
    return 0;
}

static int split(struct bytes frame, struct bytes *parts, size_t count, struct error *err)
{
    struct bytes rest = bytes_after(frame, FRAME_PREFIX + count * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        uint32_t size;
        memcpy(&size, frame.data + FRAME_PREFIX + i * sizeof size, sizeof size);
        if (le32toh(size) > rest.size)
            return error_set(err, "a frame's parts overrun it");
        parts[i] = bytes_first(rest, le32toh(size));
        rest = bytes_after(rest, parts[i].size);
    }
    return rest.size ? error_set(err, "a frame's parts do not fill it") : 0;
}

struct message *frame_decode(struct bytes frame, struct error *err)
{
    size_t size = 0;
    if (frame.size >= FRAME_PREFIX && frame_measure(frame.data, &size, err) < 0)
        return NULL;
    if (size == 0 || size != frame.size) {
        error_set(err, "a frame is not the size it claims");
        return NULL;
    }
    struct prefix prefix = read_prefix(frame.data);
    AUTO_FREE struct bytes *parts = xcalloc(prefix.count, sizeof *parts);
    if (split(frame, parts, prefix.count, err) < 0)
        return NULL;
    return message_new(prefix.channel, parts, prefix.count, err);
}

size_t frame_size(const struct message *message)
{
    return FRAME_PREFIX + message->count * sizeof(uint32_t) + message->size;
}

void frame_encode_parts(struct buffer *out, enum channel channel, const struct bytes *parts,
                        size_t count)
{
    size_t size = count * sizeof(uint32_t);
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    struct prefix prefix = {htole32((uint32_t)size), (uint8_t)channel, 0, htole16((uint16_t)count)};
    buffer_reserve(out, FRAME_PREFIX + size);
    buffer_add(out, &prefix, sizeof prefix);
    for (size_t i = 0; i < count; i++)
        buffer_add(out, &(uint32_t){htole32((uint32_t)parts[i].size)}, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        buffer_add_bytes(out, parts[i]);
}

void frame_encode(struct buffer *out, const struct message *message)
{
    frame_encode_parts(out, message->channel, message->parts, message->count);
}
