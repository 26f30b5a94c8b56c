#include "base/file_name.h"

#include "base/text.h"

#define MARK "\xEF\xBF\xBD"
#define ESCAPE_SIZE (strlen(MARK) + 2)

/* The byte that the text starts by spelling, or 0. None is ASCII, so none is a slash or a dot. */
static unsigned char escaped_byte(struct bytes text)
{
    if (text.size < ESCAPE_SIZE || !bytes_start_with(text, MARK))
        return 0;
    char digits[] = {text.data[strlen(MARK)], text.data[strlen(MARK) + 1], '\0'};
    unsigned long byte = strspn(digits, "0123456789ABCDEF") == 2 ? strtoul(digits, NULL, 16) : 0;
    return byte < 0x80 ? 0 : (unsigned char)byte;
}

void file_name_spell(struct buffer *out, struct bytes name)
{
    while (name.size) {
        uint32_t character;
        size_t size = escaped_byte(name) ? 0 : utf8_decode(name, &character);
        if (size)
            buffer_add(out, name.data, size);
        else
            buffer_printf(out, MARK "%02X", (unsigned char)name.data[0]);
        name = bytes_after(name, MAX(size, 1));
    }
}

void file_name_read(struct buffer *out, struct bytes spelled)
{
    while (spelled.size) {
        unsigned char byte = escaped_byte(spelled);
        buffer_add_char(out, (char)(byte ? byte : spelled.data[0]));
        spelled = bytes_after(spelled, byte ? ESCAPE_SIZE : 1);
    }
}
