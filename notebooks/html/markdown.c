/*
 * Markdown as Jupyter shows it. Formulas are lifted out first and put back last, or Markdown would
 * take their underscores and backslashes for its own.
 */
#include <cmark-gfm-core-extensions.h>
#include <ctype.h>

#include "base/random.h"
#include "notebooks/html/html.h"

/* cmark takes quadratic time on some inputs, and pads every row of a table to its full width. */
#define MAX_UNTRUSTED_SIZE (64 * KIB)
#define MAX_TABLE_CELLS 500000
#define MAX_FORMULA (4 * KIB)

/*
 * A formula's place is held by the marker, its number and "x". The marker has a dollar sign, so the
 * sanitizer lets none into a style or a class, where the formula's text would count as code.
 */
struct formulas {
    char marker[16];
    struct bytes *items;
    size_t count;
};

/* The length of the $formula$ or $$formula$$ that `text` starts with, or 0. */
static size_t dollars_length(struct bytes text)
{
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
            bool price = (rest.size > 1 && isdigit((unsigned char)rest.data[1])) || /* $5-$6 */
                         (isdigit((unsigned char)text.data[1]) &&
                          isspace((unsigned char)rest.data[-1])); /* $5 $x$ */
            return price ? 0 : at + 1;
        }
    }
    return 0;
}

static size_t length_through(struct bytes text, const char *end)
{
    const char *found = memmem(text.data, text.size, end, strlen(end));
    size_t size = found ? (size_t)(found - text.data) + strlen(end) : 0;
    return bytes_contain(bytes_first(text, size), "`") ? 0 : size;
}

/* The length of the formula that `text` starts with, in any form that Jupyter knows, or 0. */
static size_t formula_length(struct bytes text)
{
    text = bytes_first(text, MAX_FORMULA);
    if (text.data[0] == '$')
        return dollars_length(text);
    if (text.data[0] != '\\')
        return 0;
    if (bytes_start_with(text, "\\\\(") || bytes_start_with(text, "\\\\["))
        return length_through(text, text.data[2] == '(' ? "\\\\)" : "\\\\]");
    if (!bytes_start_with(text, "\\begin{"))
        return 0;
    struct bytes name =
        bytes_after(bytes_first(text, length_through(text, "}")), strlen("\\begin"));
    AUTO_FREE char *end = xasprintf("\\end%.*s", BYTES_ARG(name));
    return length_through(text, end);
}

static void lift_formulas(struct buffer *out, struct bytes text, struct formulas *formulas)
{
    for (size_t size; text.size; text = bytes_after(text, size)) {
        if ((size = formula_length(text))) {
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

/* As Jupyter names a heading, so that a table of contents works. */
static void add_anchor(cmark_node *heading)
{
    AUTO_BUFFER struct buffer name = {0}, html = {0};
    cmark_iter *walk = cmark_iter_new(heading);
    while (cmark_iter_next(walk) != CMARK_EVENT_DONE) {
        cmark_node *node = cmark_iter_get_node(walk);
        if (cmark_node_get_type(node) == CMARK_NODE_TEXT ||
            cmark_node_get_type(node) == CMARK_NODE_CODE)
            buffer_add_text(&name, cmark_node_get_literal(node));
    }
    cmark_iter_free(walk);
    for (char *at = name.data; at && (at = strchr(at, ' '));)
        *at = '-';
    buffer_add_text(&html, "<a id=\"");
    html_escape(&html, buffer_view(&name));
    buffer_add_text(&html, "\"></a>");
    cmark_node *anchor = cmark_node_new(CMARK_NODE_HTML_INLINE);
    cmark_node_set_literal(anchor, html.data);
    cmark_node_append_child(heading, anchor);
}

/* Raw HTML is let through here, for the caller to sanitize. The caller frees the result. */
static char *render(struct bytes text)
{
    const int options = CMARK_OPT_UNSAFE | CMARK_OPT_VALIDATE_UTF8;
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(options);
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("strikethrough"));
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("autolink"));
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("tasklist"));
    if (tables_are_small(text))
        cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser, text.data, text.size);
    cmark_node *document = cmark_parser_finish(parser);
    for (cmark_node *node = cmark_node_first_child(document); node; node = cmark_node_next(node))
        if (cmark_node_get_type(node) == CMARK_NODE_HEADING)
            add_anchor(node);
    char *html = cmark_render_html(document, options, cmark_parser_get_syntax_extensions(parser));
    cmark_node_free(document);
    cmark_parser_free(parser);
    return html;
}

void html_markdown(struct buffer *out, struct bytes text, struct bytes attachments,
                   struct html_view *view)
{
    if (view->trust == HTML_UNTRUSTED && text.size > MAX_UNTRUSTED_SIZE) {
        buffer_add_text(out, "<pre>");
        html_escape(out, text);
        buffer_add_text(out, "</pre>");
        return;
    }
    struct formulas formulas = {.marker = "tex$"};
    memcpy(formulas.marker + strlen(formulas.marker), uuid_new().text, 8);
    AUTO_BUFFER struct buffer lifted = {0}, clean = {0};
    lift_formulas(&lifted, text, &formulas);
    AUTO_FREE char *html = render(buffer_view(&lifted));
    html_fragment(&clean, bytes_of(html), attachments, view);
    restore_formulas(out, buffer_view(&clean).data, &formulas);
    free(formulas.items);
}
