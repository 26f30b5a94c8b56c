#include "notebooks/html/image.h"

#include <ctype.h>

#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/output.h"

static void add_base64(struct buffer *out, struct bytes text)
{
    char *start = buffer_reserve(out, text.size), *at = start;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (isalnum((unsigned char)c) || c == '+' || c == '/' || c == '=')
            *at++ = c;
    }
    buffer_commit(out, (size_t)(at - start));
}

static void add_percent_encoded(struct buffer *out, struct bytes text)
{
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (isalnum((unsigned char)*at) || (*at && strchr("-._:/=,;", *at))) {
            buffer_add_char(out, *at);
        } else {
            buffer_add_char(out, '%');
            hex_encode(out, at, 1);
        }
    }
}

const char *image_url(struct buffer *out, struct bytes bundle)
{
    static const char *const TYPES[] = {"image/png", "image/jpeg", "image/svg+xml", "image/gif",
                                        "image/webp"};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        AUTO_BUFFER struct buffer data = {0};
        if (!multiline_text(&data, scan_get(bundle, TYPES[i])))
            continue;
        bool markup = bytes_start_with(bytes_trim(buffer_view(&data)), "<");
        buffer_printf(out, "data:%s%s,", TYPES[i], markup ? "" : ";base64");
        (markup ? add_percent_encoded : add_base64)(out, buffer_view(&data));
        return TYPES[i];
    }
    return NULL;
}
