#include "kernelhost/gateway/http/multipart.h"

#define MAX_HEAD (16 * KIB)

/* What browsers, and so the SDKs, do to a file name to fit it between quotes. */
static const struct {
    const char *escape;
    char plain;
} ESCAPES[] = {{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}};

/* The offset of `wanted`, or the size of `text`. */
static size_t offset_of(struct bytes text, struct bytes wanted)
{
    const char *found = memmem(text.data, text.size, wanted.data, wanted.size);
    return found ? (size_t)(found - text.data) : text.size;
}

bool multipart_start(struct multipart *reader, const char *content_type)
{
    const char *boundary = strstr(content_type, "boundary=");
    if (!boundary)
        return false;
    boundary += strlen("boundary=");
    boundary += *boundary == '"';
    buffer_add_text(&reader->delimiter, "\r\n--");
    buffer_add(&reader->delimiter, boundary, strcspn(boundary, "\";"));
    buffer_add_text(&reader->pending, "\r\n"); /* so that the first delimiter is like the rest */
    return true;
}

void multipart_free(struct multipart *reader)
{
    buffer_free(&reader->delimiter);
    buffer_free(&reader->pending);
    buffer_free(&reader->name);
    buffer_free(&reader->field);
}

void multipart_feed(struct multipart *reader, struct bytes piece)
{
    buffer_drop_front(&reader->pending, reader->taken);
    reader->taken = 0;
    if (reader->place != MULTIPART_EPILOGUE)
        buffer_add_bytes(&reader->pending, piece);
}

static void read_name(struct buffer *name, struct bytes head, struct bytes key)
{
    struct bytes rest = bytes_after(head, offset_of(head, key) + key.size);
    buffer_truncate(name, 0);
    for (size_t step; rest.size && rest.data[0] != '"'; rest = bytes_after(rest, step)) {
        char c = rest.data[0];
        step = 1;
        for (size_t i = 0; i < COUNT_OF(ESCAPES); i++) {
            if (bytes_start_with(rest, ESCAPES[i].escape)) {
                c = ESCAPES[i].plain;
                step = strlen(ESCAPES[i].escape);
            }
        }
        buffer_add_char(name, c);
    }
}

static enum multipart_event read_head(struct multipart *reader, struct bytes *view)
{
    struct bytes rest = bytes_after(buffer_view(&reader->pending), reader->taken);
    struct bytes gap = BYTES("\r\n\r\n");
    size_t size = offset_of(rest, gap);
    if (bytes_start_with(rest, "--")) {
        reader->place = MULTIPART_EPILOGUE;
        return MULTIPART_DONE;
    }
    if (size == rest.size)
        return size > MAX_HEAD ? MULTIPART_MALFORMED : MULTIPART_MORE;
    read_name(&reader->name, bytes_first(rest, size), BYTES("filename=\""));
    read_name(&reader->field, bytes_first(rest, size), BYTES(" name=\""));
    reader->taken += size + gap.size;
    reader->place = MULTIPART_BODY;
    *view = buffer_view(&reader->name);
    return MULTIPART_BEGIN;
}

enum multipart_event multipart_next(struct multipart *reader, struct bytes *view)
{
    if (reader->place == MULTIPART_EPILOGUE)
        return MULTIPART_DONE;
    if (reader->place == MULTIPART_HEAD)
        return read_head(reader, view);
    struct bytes rest = bytes_after(buffer_view(&reader->pending), reader->taken);
    struct bytes delimiter = buffer_view(&reader->delimiter);
    size_t before = offset_of(rest, delimiter);
    bool found = before < rest.size, in_body = reader->place == MULTIPART_BODY;

    /* The last bytes may be the start of a delimiter. */
    *view = bytes_first(rest, found ? before : rest.size - MIN(rest.size, delimiter.size));
    reader->taken += view->size;
    if (in_body && view->size)
        return MULTIPART_DATA;
    if (!found)
        return MULTIPART_MORE;
    reader->taken += delimiter.size;
    reader->place = MULTIPART_HEAD;
    return in_body ? MULTIPART_END : read_head(reader, view);
}
