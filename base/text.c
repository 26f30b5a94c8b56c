#include "base/text.h"

#include <unistr.h>

static bool is_continuation(char c)
{
    return ((unsigned char)c & 0xC0) == 0x80;
}

size_t utf8_decode(struct bytes text, uint32_t *character)
{
    int size = u8_mbtoucr(character, (const uint8_t *)text.data, text.size);
    return (size_t)MAX(size, 0);
}

void utf8_encode(struct buffer *out, uint32_t character)
{
    int size = u8_uctomb((uint8_t *)buffer_reserve(out, 4), character, 4);
    buffer_commit(out, (size_t)MAX(size, 0));
}

static size_t valid_prefix(struct bytes text)
{
    const uint8_t *start = (const uint8_t *)text.data;
    const uint8_t *bad = text.size ? u8_check(start, text.size) : NULL;
    return bad ? (size_t)(bad - start) : text.size;
}

bool utf8_valid(struct bytes text)
{
    return valid_prefix(text) == text.size;
}

void utf8_repair(struct buffer *out, struct bytes text)
{
    for (;;) {
        size_t good = valid_prefix(text);
        buffer_add(out, text.data, good);
        if (good == text.size)
            return;
        utf8_encode(out, UTF8_REPLACEMENT);
        text = bytes_after(text, good + 1);
    }
}

struct bytes utf8_head(struct bytes text, size_t size)
{
    for (int i = 0; i < 3 && size > 0 && size < text.size && is_continuation(text.data[size]); i++)
        size--;
    return bytes_first(text, size);
}

struct bytes utf8_tail(struct bytes text, size_t size)
{
    if (size >= text.size)
        return text;
    text = bytes_after(text, text.size - size);
    for (int i = 0; i < 3 && text.size && is_continuation(text.data[0]); i++)
        text = bytes_after(text, 1);
    return text;
}

/* The length of the escape sequence that `text` starts with. */
static size_t escape_length(struct bytes text)
{
    size_t at = 2;
    if (text.size < at)
        return text.size;
    if (text.data[1] == ']') { /* a title or a link: ends at BEL or ESC \ */
        while (at < text.size && !strchr("\a\033\n", text.data[at]))
            at++;
        return at < text.size && text.data[at] == '\a' ? at + 1 : at;
    }
    char last = text.data[1] == '[' ? '?' : '/';
    if (text.data[1] != '[')
        at = 1;
    while (at < text.size && text.data[at] >= ' ' && text.data[at] <= last)
        at++;
    return at < text.size && text.data[at] > last && text.data[at] <= '~' ? at + 1 : at;
}

void text_strip_ansi(struct buffer *out, struct bytes text)
{
    const char *escape;
    while (text.size && (escape = memchr(text.data, '\033', text.size))) {
        size_t plain = (size_t)(escape - text.data);
        buffer_add(out, text.data, plain);
        text = bytes_after(text, plain);
        text = bytes_after(text, escape_length(text));
    }
    buffer_add_bytes(out, text);
}

void text_escape_controls(struct buffer *out, struct bytes text)
{
    while (text.size) {
        uint32_t character;
        size_t size = utf8_decode(text, &character);
        if (size == 0 || character < ' ' || (character >= 0x7F && character < 0xA0)) {
            buffer_printf(out, "\\x%02x", (unsigned char)text.data[0]);
            size = 1;
        } else {
            buffer_add(out, text.data, size);
        }
        text = bytes_after(text, size);
    }
}

size_t text_distance(const char *a, const char *b)
{
    size_t width = strlen(b);
    AUTO_FREE size_t *row = xcalloc(width + 1, sizeof *row);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

void hex_encode(struct buffer *out, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%02x", ((const unsigned char *)data)[i]);
}
