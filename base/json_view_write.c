/* The functions of json_view.h that write JSON. */
#include "base/json_view.h"
#include "base/json_view_cursor.h"

static void add_character(struct buffer *out, uint32_t character, bool ascii)
{
    static const char meanings[] = "\"\\\b\f\n\r\t", names[] = "\"\\bfnrt";
    const char *known = character && character < 0x80 ? strchr(meanings, (int)character) : NULL;
    if (known)
        buffer_add(out, (char[]){'\\', names[known - meanings]}, 2);
    else if (character >= ' ' && (character < 0x80 || !ascii))
        utf8_encode(out, character);
    else if (character < 0x10000)
        buffer_printf(out, "\\u%04x", character);
    else
        buffer_printf(out, "\\u%04x\\u%04x", 0xD800 + ((character - 0x10000) >> 10),
                      0xDC00 + (character & 0x3FF));
}

/* Copies the run of characters that need no thought. */
static void copy_plain(struct buffer *out, struct cursor *c)
{
    const char *start = c->at, *at = start;
    while (at < c->end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    buffer_add(out, start, (size_t)(at - start));
    c->at = at;
}

static uint32_t eat_character(struct cursor *c)
{
    uint32_t character;
    size_t size = utf8_decode(remaining(c), &character);
    c->at += MAX(size, 1);
    return size ? character : UTF8_REPLACEMENT;
}

void scan_quote(struct buffer *out, struct bytes text)
{
    struct cursor c = cursor_on(text);
    buffer_add_char(out, '"');
    for (copy_plain(out, &c); c.at < c.end; copy_plain(out, &c))
        add_character(out, eat_character(&c), false);
    buffer_add_char(out, '"');
}

static void add_strict_string(struct buffer *out, struct cursor *c, bool ascii)
{
    buffer_add_char(out, '"');
    for (copy_plain(out, c); c->at < c->end && !eat_any(c, "\""); copy_plain(out, c)) {
        uint32_t character = eat_character(c);
        if (character == '\\' && !eat_escape(c, &character))
            character = UTF8_REPLACEMENT;
        add_character(out, character, ascii);
    }
    buffer_add_char(out, '"');
}

void scan_add_strict(struct buffer *out, struct bytes value, bool ascii)
{
    struct cursor c = cursor_on(value);
    for (char next; (next = peek(&c));) {
        if (eat_token(&c, '"'))
            add_strict_string(out, &c, ascii);
        else if (strchr("NI-", next) && eat_non_finite(&c))
            buffer_add_text(out, "null");
        else
            buffer_add_char(out, *c.at++);
    }
}

static void add_member(struct buffer *out, size_t start, struct bytes key, struct bytes value)
{
    if (out->size > start)
        buffer_add_char(out, ',');
    buffer_add_bytes(out, key);
    buffer_add_char(out, ':');
    buffer_add_bytes(out, value);
}

void scan_set(struct buffer *out, struct bytes object, const char *key, struct bytes value)
{
    buffer_add_char(out, '{');
    size_t start = out->size;
    for (struct bytes name, old; scan_next_member(&object, &name, &old);) {
        if (!scan_equals(name, key)) {
            add_member(out, start, name, old);
        } else if (value.data) {
            add_member(out, start, name, value);
            value = NO_BYTES;
        }
    }
    if (value.data) {
        AUTO_BUFFER struct buffer name = {0};
        scan_quote(&name, bytes_of(key));
        add_member(out, start, buffer_view(&name), value);
    }
    buffer_add_char(out, '}');
}
