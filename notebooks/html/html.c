#include "notebooks/html/html.h"

#include "base/assets.h"
#include "base/json_view.h"
#include "notebooks/html/highlight.h"

#define MAX_EMBEDDED (128 * MIB)
#define UNTRUSTED_POLICY                                                                           \
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; "              \
    "form-action 'none'"

bool html_view_spend(struct html_view *view, size_t size)
{
    view->spent += size;
    return view->spent <= MAX_EMBEDDED;
}

static void add_source(struct buffer *out, const struct cell *cell, const char *language)
{
    if (cell->type == CELL_CODE && cell->execution_count >= 0)
        buffer_printf(out, "<span class=\"count\">[%ld]</span>", cell->execution_count);
    buffer_add_text(out, "<pre class=\"source\">\n");
    html_highlight(out, buffer_view(&cell->source), cell->type == CELL_CODE ? language : NULL);
    buffer_add_text(out, "</pre>\n");
}

/* A raw cell is for the format that it names. */
static bool is_raw_html(const struct cell *cell)
{
    return cell->type == CELL_RAW && (scan_equals(cell_get(cell, "raw_mimetype"), "text/html") ||
                                      scan_equals(cell_get(cell, "format"), "text/html"));
}

void html_cell(struct buffer *out, const struct cell *cell, struct html_view *view)
{
    struct bytes attachments = scan_get(buffer_view(&cell->others), "attachments");
    size_t start = out->size;
    buffer_printf(out, "<section class=\"cell %s\">\n", cell_type_name(cell->type));
    size_t empty = out->size;
    if (cell->type == CELL_MARKDOWN)
        html_markdown(out, buffer_view(&cell->source), attachments, view);
    else if (is_raw_html(cell))
        html_fragment(out, buffer_view(&cell->source), attachments, view);
    else if (!view->hide_code)
        add_source(out, cell, view->language);
    if (cell->type == CELL_CODE)
        html_outputs(out, &cell->outputs, view);
    if (out->size == empty)
        buffer_truncate(out, start);
    else
        buffer_add_text(out, "</section>\n");
}

void html_page_begin(struct buffer *out, const char *title, struct bytes style,
                     enum html_trust trust)
{
    buffer_add_text(out, "<!DOCTYPE html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n");
    if (trust == HTML_UNTRUSTED)
        buffer_printf(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n",
                      UNTRUSTED_POLICY);
    buffer_add_text(out, "<meta name=\"viewport\" content=\"width=device-width\">\n<title>");
    html_escape(out, bytes_of(title));
    buffer_printf(out, "</title>\n<style>\n%.*s%.*s</style>\n</head>\n<body>\n<main>\n",
                  BYTES_ARG(asset_get("notebooks/html/page.css")), BYTES_ARG(style));
}

void html_page_end(struct buffer *out)
{
    buffer_add_text(out, "</main>\n</body>\n</html>\n");
}
