#include "protocol/stream.h"

#include "base/json_view.h"

#define PIECE (512 * KIB)

/* `spelled` is what goes between the quotes of the text. */
static struct message *stream_new(const struct message *like, const char *name,
                                  struct bytes spelled)
{
    AUTO_FREE char *session = scan_dup(scan_get(like->parts[PART_HEADER], "session"));
    AUTO_BUFFER struct buffer content = {0};
    buffer_printf(&content, "{\"name\":\"%s\",\"text\":\"", name);
    buffer_add_bytes(&content, spelled);
    buffer_add_text(&content, "\"}");
    AUTO_MESSAGE struct message *orphan =
        message_make(CHANNEL_IOPUB, "stream", session ? session : "", NULL, buffer_view(&content));
    return message_with(orphan, PART_PARENT, like->parts[PART_PARENT]);
}

static struct bytes without_quotes(struct bytes string)
{
    return (struct bytes){string.data + 1, string.size - 2};
}

struct message *stream_like(const struct message *like, const char *name, struct bytes text)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, text);
    return stream_new(like, name, without_quotes(buffer_view(&quoted)));
}

const char *stream_name(struct bytes content)
{
    return scan_equals(scan_get(content, "name"), "stderr") ? "stderr" : "stdout";
}

bool stream_is_long(const struct bytes *parts)
{
    if (parts[PART_CONTENT].size <= 2 * PIECE ||
        !scan_equals(scan_get(parts[PART_HEADER], "msg_type"), "stream"))
        return false;
    struct bytes text = scan_get(parts[PART_CONTENT], "text");
    return scan_type(text) == SCAN_STRING && text.size > 2 * PIECE;
}

int stream_split(const struct bytes *parts, message_sink *emit, void *owner, struct error *err)
{
    struct bytes headers[] = {parts[PART_HEADER], parts[PART_PARENT], BYTES("{}"), BYTES("{}")};
    AUTO_MESSAGE struct message *like = message_new(CHANNEL_IOPUB, headers, COUNT_OF(headers), err);
    if (!like)
        return -1;
    const char *name = stream_name(parts[PART_CONTENT]);
    struct bytes rest = without_quotes(scan_get(parts[PART_CONTENT], "text"));
    while (rest.size) {
        struct bytes spelled = scan_spelled_head(rest, PIECE);
        AUTO_MESSAGE struct message *piece = stream_new(like, name, spelled);
        if (!scan_is_object(piece->parts[PART_CONTENT]))
            return error_set(err, "the content is not a JSON object");
        emit(owner, piece);
        rest = bytes_after(rest, spelled.size);
    }
    return 0;
}
