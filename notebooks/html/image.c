#include "notebooks/html/image.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/html/token.h"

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

/* By content and not by name, so that a link cannot put just any file into a page. */
static const char *type_of_file(struct bytes content)
{
    static const struct {
        const char *type, *magic;
        size_t offset;
    } KINDS[] = {
        {"image/png", "\x89PNG\r\n"},
        {"image/jpeg", "\xFF\xD8\xFF"},
        {"image/gif", "GIF8"},
        {"image/webp", "WEBPVP8", 8},
    };
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (bytes_start_with(bytes_after(content, KINDS[i].offset), KINDS[i].magic))
            return KINDS[i].type;
    for (struct html_token token; token_next(&content, &token);)
        if (token.kind == TOKEN_START && token.name.size &&
            isalpha((unsigned char)*token.name.data))
            return token_named(token.name, "svg") && bytes_contain(token.attributes, "xmlns")
                       ? "image/svg+xml"
                       : NULL;
    return NULL;
}

bool image_url_of_file(struct buffer *out, struct bytes content)
{
    const char *type = type_of_file(content);
    if (type) {
        buffer_printf(out, "data:%s;base64,", type);
        base64_encode(out, content);
    }
    return type;
}

/* Undoes what Markdown and people do to a file's name in an attribute. */
static char *decode_link(struct bytes link)
{
    AUTO_FREE char *text = bytes_dup(link);
    struct buffer name = {0};
    for (const char *at = text; *at; at++) {
        char c = *at;
        if (c == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else if (starts_with(at, "&amp;")) {
            at += strlen("amp;");
        } else if (starts_with(at, "&#x27;")) {
            c = '\'';
            at += strlen("#x27;");
        }
        buffer_add_char(&name, c);
    }
    return buffer_take(&name);
}

/* JupyterLab has stored the names of attachments both encoded and plain. */
static bool add_attachment(struct buffer *url, struct bytes name, struct bytes attachments)
{
    AUTO_FREE char *spelled = bytes_dup(name), *plain = decode_link(name);
    return image_url(url, scan_get(attachments, plain)) ||
           image_url(url, scan_get(attachments, spelled));
}

static bool add_linked_file(struct buffer *url, struct bytes link, struct html_view *view)
{
    struct bytes before_query;
    if (!view->read_image || !bytes_split(&link, '?', &before_query) ||
        bytes_contain(before_query, "://") || bytes_start_with(before_query, "//") ||
        bytes_start_with(before_query, "data:"))
        return false;
    AUTO_FREE char *path = decode_link(before_query);
    AUTO_BUFFER struct buffer content = {0};
    return view->read_image(view->context, path, &content) && html_view_spend(view, content.size) &&
           image_url_of_file(url, buffer_view(&content));
}

static bool resolve(struct buffer *url, struct bytes link, struct bytes attachments,
                    struct html_view *view)
{
    static const char SCHEME[] = "attachment:";
    if (!bytes_start_with(link, SCHEME))
        return html_view_spend(view, KIB) && add_linked_file(url, link, view);
    return html_view_spend(view, attachments.size / 8) && /* for the search */
           add_attachment(url, bytes_after(link, strlen(SCHEME)), attachments) &&
           html_view_spend(view, url->size);
}

void image_embed_all(struct buffer *out, struct bytes html, struct bytes attachments,
                     struct html_view *view)
{
    const char *copied = html.data;
    for (struct html_token token; token_next(&html, &token);) {
        if (token.kind == TOKEN_START && token_named(token.name, "script"))
            token_skip_content(&html, "script");
        if (token.kind != TOKEN_START || !token_named(token.name, "img"))
            continue;
        AUTO_BUFFER struct buffer url = {0};
        struct bytes link = token_attribute(&token, "src");
        if (!resolve(&url, link, attachments, view))
            continue;
        buffer_add(out, copied, (size_t)(link.data - copied));
        buffer_add_bytes(out, buffer_view(&url));
        copied = link.data + link.size;
    }
    buffer_add(out, copied, (size_t)(html.data - copied));
}
