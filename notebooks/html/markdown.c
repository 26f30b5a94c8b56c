/*
 * Markdown as Jupyter shows it. Formulas are lifted out first and put back last, or Markdown would
 * take their underscores and backslashes for its own.
 */
#include <cmark-gfm-core-extensions.h>
#include <ctype.h>

#include "base/json_view.h"
#include "base/random.h"
#include "notebooks/html/html.h"
#include "notebooks/html/image.h"
#include "notebooks/html/sanitize.h"

/* cmark takes quadratic time on some inputs, and pads every row of a table to its full width. */
#define MAX_UNTRUSTED_SIZE (64 * KIB)
#define MAX_TABLE_CELLS 500000
#define MAX_ATTACHED (64 * MIB) /* for one cell, which may show an attachment many times */
#define MAX_FORMULA (4 * KIB)

struct formulas {
    char marker[16]; /* a formula's place is held by the marker, its number and "x" */
    struct bytes *items;
    size_t count;
};

/* The length of the $formula$ or $$formula$$ that `text` starts with, or 0. */
static size_t formula_length(struct bytes text)
{
    text = bytes_first(text, MAX_FORMULA);
    size_t fence = bytes_start_with(text, "$$") ? 2 : 1;
    for (size_t at = fence; at < text.size; at++) {
        struct bytes rest = bytes_after(text, at);
        if (rest.data[0] == '`' || bytes_start_with(rest, "\n\n"))
            break;
        if (rest.data[0] == '\\') {
            at++;
        } else if (rest.data[0] == '$' && fence == 2) {
            return bytes_start_with(rest, "$$") ? at + 2 : 0;
        } else if (rest.data[0] == '$') {
            bool price =
                (rest.size > 1 && isdigit((unsigned char)rest.data[1])) ||      /* $5-$6 */
                (isdigit((unsigned char)text.data[1]) && rest.data[-1] == ' '); /* $5 $x$ */
            return price ? 0 : at + 1;
        }
    }
    return 0;
}

static void lift_formulas(struct buffer *out, struct bytes text, struct formulas *formulas)
{
    for (size_t size; text.size; text = bytes_after(text, size)) {
        if (text.data[0] == '$' && (size = formula_length(text))) {
            buffer_printf(out, "%s%zux", formulas->marker, formulas->count);
            *APPEND(formulas->items, formulas->count) = bytes_first(text, size);
        } else {
            size = text.data[0] == '\\' ? 2 : 1;
            buffer_add_bytes(out, bytes_first(text, size));
        }
    }
}

static void restore_formulas(struct buffer *out, const char *html, const struct formulas *formulas)
{
    bool in_tag = false, in_code = false;
    while (*html) {
        if (*html == formulas->marker[0] && starts_with(html, formulas->marker)) {
            char *end;
            size_t index = strtoul(html + strlen(formulas->marker), &end, 10);
            if (*end == 'x' && index < formulas->count) {
                if (in_tag || in_code)
                    html_escape(out, formulas->items[index]);
                else
                    html_formula(out, formulas->items[index]);
                html = end + 1;
                continue;
            }
        }
        if (*html == '<')
            in_code = starts_with(html, "<code") || (in_code && !starts_with(html, "</code"));
        in_tag = *html == '<' || (in_tag && *html != '>');
        buffer_add_char(out, *html++);
    }
}

static bool tables_are_small(struct bytes text)
{
    size_t widest = 0, rows = 0;
    for (struct bytes line; bytes_split(&text, '\n', &line); rows++) {
        size_t columns = 0;
        for (struct bytes cell; bytes_split(&line, '|', &cell);)
            columns++;
        widest = MAX(widest, columns);
    }
    return widest * rows <= MAX_TABLE_CELLS;
}

static void embed_attachments(cmark_node *document, struct bytes attachments)
{
    static const char SCHEME[] = "attachment:";
    size_t attached = 0;
    cmark_iter *walk = cmark_iter_new(document);
    for (cmark_event_type event; (event = cmark_iter_next(walk)) != CMARK_EVENT_DONE;) {
        cmark_node *node = cmark_iter_get_node(walk);
        if (event != CMARK_EVENT_ENTER || cmark_node_get_type(node) != CMARK_NODE_IMAGE ||
            !starts_with(cmark_node_get_url(node), SCHEME) || attached > MAX_ATTACHED)
            continue;
        AUTO_BUFFER struct buffer url = {0};
        if (image_url(&url, scan_get(attachments, cmark_node_get_url(node) + strlen(SCHEME))))
            cmark_node_set_url(node, url.data);
        attached += url.size;
    }
    cmark_iter_free(walk);
}

/* Raw HTML is let through here, for the caller to sanitize. The caller frees the result. */
static char *render(struct bytes text, struct bytes attachments)
{
    const int options = CMARK_OPT_UNSAFE | CMARK_OPT_VALIDATE_UTF8;
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(options);
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("strikethrough"));
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("autolink"));
    if (tables_are_small(text))
        cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser, text.data, text.size);
    cmark_node *document = cmark_parser_finish(parser);
    embed_attachments(document, attachments);
    char *html = cmark_render_html(document, options, cmark_parser_get_syntax_extensions(parser));
    cmark_node_free(document);
    cmark_parser_free(parser);
    return html;
}

void html_markdown(struct buffer *out, struct bytes text, struct bytes attachments,
                   enum html_trust trust)
{
    if (trust == HTML_UNTRUSTED && text.size > MAX_UNTRUSTED_SIZE) {
        buffer_add_text(out, "<pre>");
        html_escape(out, text);
        buffer_add_text(out, "</pre>");
        return;
    }
    struct formulas formulas = {.marker = "tex"};
    memcpy(formulas.marker + strlen(formulas.marker), uuid_new().text, 8);
    AUTO_BUFFER struct buffer lifted = {0}, clean = {0};
    lift_formulas(&lifted, text, &formulas);
    AUTO_FREE char *html = render(buffer_view(&lifted), attachments);
    if (trust == HTML_UNTRUSTED)
        html_sanitize(&clean, bytes_of(html));
    restore_formulas(out, trust == HTML_UNTRUSTED ? buffer_view(&clean).data : html, &formulas);
    free(formulas.items);
}
