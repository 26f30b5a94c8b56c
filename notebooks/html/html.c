#include "notebooks/html/html.h"

#include "base/assets.h"
#include "base/json_view.h"
#include "notebooks/html/highlight.h"
#include "notebooks/html/image.h"
#include "notebooks/html/sanitize.h"

#define MAX_IMAGE_WIDTH 100000
#define UNTRUSTED_POLICY                                                                           \
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; "              \
    "form-action 'none'"

/* Each appends one representation of a display, and returns false if it came to nothing. */
typedef bool renderer(struct buffer *out, struct bytes text, enum html_trust trust);

static bool render_html(struct buffer *out, struct bytes text, enum html_trust trust)
{
    if (trust == HTML_UNTRUSTED)
        return html_sanitize(out, text);
    buffer_add_bytes(out, text);
    return true;
}

static bool render_script(struct buffer *out, struct bytes text, enum html_trust trust)
{
    if (trust == HTML_TRUSTED)
        buffer_printf(out,
                      "<script>(element => {%.*s\n})(document.currentScript.parentNode)</script>",
                      BYTES_ARG(text));
    return trust == HTML_TRUSTED;
}

static bool render_markdown(struct buffer *out, struct bytes text, enum html_trust trust)
{
    html_markdown(out, text, NO_BYTES, trust);
    return true;
}

static bool render_latex(struct buffer *out, struct bytes text, UNUSED enum html_trust trust)
{
    html_formula(out, bytes_trim(text));
    return true;
}

static bool render_plain(struct buffer *out, struct bytes text, UNUSED enum html_trust trust)
{
    buffer_add_text(out, "<pre>\n"); /* browsers drop one line break here */
    html_terminal(out, text);
    buffer_add_text(out, "</pre>");
    return true;
}

static bool add_image(struct buffer *out, const struct output *output, struct bytes bundle)
{
    buffer_add_text(out, "<img src=\"");
    const char *type = image_url(out, bundle);
    if (!type)
        return false;
    AUTO_BUFFER struct buffer description = {0};
    multiline_text(&description, scan_get(bundle, "text/plain"));
    buffer_add_text(out, "\" alt=\"");
    html_escape(out, buffer_view(&description));
    double width =
        scan_number(scan_get(scan_get(output_field(output, "metadata"), type), "width"), 0);
    if (width >= 1 && width <= MAX_IMAGE_WIDTH)
        buffer_printf(out, "\" width=\"%.0f", width);
    buffer_add_text(out, "\">");
    return true;
}

static bool read_form(struct buffer *text, struct bytes bundle, const char *type)
{
    struct bytes value = scan_get(bundle, type);
    if (!ends_with(type, "json"))
        return multiline_text(text, value);
    scan_add_strict(text, value, false);
    return value.data;
}

static void add_display(struct buffer *out, const struct output *output, enum html_trust trust)
{
    /* Best first. The row without a type stands for every kind of image. */
    static const struct {
        const char *type;
        renderer *render;
    } FORMS[] = {
        {"text/html", render_html},
        {"application/javascript", render_script},
        {NULL},
        {"text/markdown", render_markdown},
        {"text/latex", render_latex},
        {"application/json", render_plain},
        {"text/plain", render_plain},
    };
    struct bytes bundle = output_field(output, "data");
    size_t start = out->size;
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (FORMS[i].type ? read_form(&text, bundle, FORMS[i].type) &&
                                FORMS[i].render(out, buffer_view(&text), trust)
                          : add_image(out, output, bundle))
            return;
        buffer_truncate(out, start);
    }
    struct bytes type, value;
    if (scan_next_member(&bundle, &type, &value)) {
        buffer_add_text(out, "<p class=\"note\">This output needs a script or an extension: ");
        html_escape(out, type);
        buffer_add_text(out, ".</p>");
    }
}

static void describe_error(struct buffer *text, const struct output *output)
{
    traceback_text(text, output_field(output, "traceback"));
    if (text->size)
        return;
    scan_string(text, output_field(output, "ename"));
    buffer_add_text(text, ": ");
    scan_string(text, output_field(output, "evalue"));
}

static void html_outputs(struct buffer *out, const struct outputs *outputs, enum html_trust trust)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const struct output *output = &outputs->items[i];
        AUTO_BUFFER struct buffer text = {0};
        if (output_is(output, "stream")) {
            bool warning = scan_equals(output_field(output, "name"), "stderr");
            buffer_printf(out, "<div class=\"output %s\">", warning ? "stderr" : "stdout");
            multiline_text(&text, output_field(output, "text"));
            render_plain(out, buffer_view(&text), trust);
        } else if (output_is(output, "error")) {
            buffer_add_text(out, "<div class=\"output error\">");
            describe_error(&text, output);
            render_plain(out, buffer_view(&text), trust);
        } else {
            buffer_add_text(out, "<div class=\"output\">");
            add_display(out, output, trust);
        }
        buffer_add_text(out, "</div>\n");
    }
}

static void add_source(struct buffer *out, const struct cell *cell, const char *language)
{
    if (cell->type == CELL_CODE && cell->execution_count >= 0)
        buffer_printf(out, "<span class=\"count\">[%ld]</span>", cell->execution_count);
    buffer_add_text(out, "<pre class=\"source\">\n");
    html_highlight(out, buffer_view(&cell->source), cell->type == CELL_CODE ? language : NULL);
    buffer_add_text(out, "</pre>\n");
}

void html_cell(struct buffer *out, const struct cell *cell, const char *language,
               enum html_trust trust)
{
    buffer_printf(out, "<section class=\"cell %s\">\n", cell_type_name(cell->type));
    if (cell->type == CELL_MARKDOWN)
        html_markdown(out, buffer_view(&cell->source),
                      scan_get(buffer_view(&cell->others), "attachments"), trust);
    else
        add_source(out, cell, language);
    if (cell->type == CELL_CODE)
        html_outputs(out, &cell->outputs, trust);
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

void html_notebook(struct buffer *out, const struct notebook *notebook, const char *title,
                   enum html_trust trust)
{
    AUTO_FREE char *language = notebook_language(notebook);
    html_page_begin(out, title, NO_BYTES, trust);
    for (size_t i = 0; i < notebook->count; i++) {
        const struct cell *cell = notebook->cells[i];
        if (bytes_trim(buffer_view(&cell->source)).size || cell->outputs.count)
            html_cell(out, cell, language, trust);
    }
    html_page_end(out);
}
