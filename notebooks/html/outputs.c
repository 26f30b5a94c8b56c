/* A cell's outputs as HTML: of each display, the best form that the page can show. */
#include "base/json_view.h"
#include "notebooks/html/chart.h"
#include "notebooks/html/html.h"
#include "notebooks/html/image.h"
#include "notebooks/html/sanitize.h"
#include "notebooks/html/widget.h"

#define MAX_IMAGE_WIDTH 100000

bool html_fragment(struct buffer *out, struct bytes html, struct bytes attachments,
                   struct html_view *view)
{
    AUTO_BUFFER struct buffer whole = {0};
    image_embed_all(view->trust == HTML_TRUSTED ? out : &whole, html, attachments, view);
    return view->trust == HTML_TRUSTED || html_sanitize(out, buffer_view(&whole));
}

/* Each appends one representation of a display, and returns false if it came to nothing. */
typedef bool renderer(struct buffer *out, struct bytes text, struct html_view *view);

static bool render_html(struct buffer *out, struct bytes text, struct html_view *view)
{
    return html_fragment(out, text, NO_BYTES, view);
}

static bool render_script(struct buffer *out, struct bytes text, struct html_view *view)
{
    if (view->trust == HTML_TRUSTED)
        buffer_printf(out,
                      "<script>(element => {%.*s\n})(document.currentScript.parentNode)</script>",
                      BYTES_ARG(text));
    return view->trust == HTML_TRUSTED;
}

static bool render_markdown(struct buffer *out, struct bytes text, struct html_view *view)
{
    html_markdown(out, text, NO_BYTES, view);
    return true;
}

/* It is either one formula, or prose with formulas in it. */
static bool render_latex(struct buffer *out, struct bytes text, struct html_view *view)
{
    text = bytes_trim(text);
    if (!bytes_start_with(text, "$") && !bytes_start_with(text, "\\"))
        return render_markdown(out, text, view);
    html_formula(out, text);
    return true;
}

static bool render_plain(struct buffer *out, struct bytes text, UNUSED struct html_view *view)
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

static bool needs_script(struct bytes bundle)
{
    return chart_in(bundle) || scan_get(bundle, "application/javascript").data ||
           bytes_contain(scan_get(bundle, "text/html"), "<script");
}

static bool add_rich_form(struct buffer *out, const struct output *output, struct html_view *view)
{
    /* Best first. The row without a type stands for every kind of image. */
    static const struct {
        const char *type;
        renderer *render;
    } FORMS[] = {
        {WIDGET_VIEW_TYPE, widget_render},         {"text/html", render_html},
        {"application/javascript", render_script}, {NULL},
        {"text/markdown", render_markdown},        {"text/latex", render_latex},
        {"application/json", render_plain},
    };
    struct bytes bundle = output_field(output, "data");
    size_t start = out->size;
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (FORMS[i].type ? read_form(&text, bundle, FORMS[i].type) &&
                                FORMS[i].render(out, buffer_view(&text), view)
                          : add_image(out, output, bundle))
            return true;
        buffer_truncate(out, start);
    }
    return false;
}

static void add_display(struct buffer *out, const struct output *output, struct html_view *view)
{
    struct bytes bundle = output_field(output, "data"), type, value;
    if ((view->trust == HTML_TRUSTED && chart_render(out, bundle, view)) ||
        add_rich_form(out, output, view))
        return;
    AUTO_BUFFER struct buffer text = {0};
    if (read_form(&text, bundle, "text/plain"))
        render_plain(out, buffer_view(&text), view);
    if (needs_script(bundle)) {
        view->scripts_left_out++;
        buffer_add_text(
            out, "<p class=\"note\">This output needs a script, and this page runs none.</p>");
    } else if (!text.size && scan_next_member(&bundle, &type, &value)) {
        buffer_add_text(out, "<p class=\"note\">This output needs an extension of Jupyter: ");
        html_escape(out, type);
        buffer_add_text(out, ".</p>");
    }
}

/* A traceback quotes the code. */
static void describe_error(struct buffer *text, const struct output *output, bool hide_code)
{
    if (!hide_code)
        traceback_text(text, output_field(output, "traceback"));
    if (text->size)
        return;
    scan_string(text, output_field(output, "ename"));
    buffer_add_text(text, ": ");
    scan_string(text, output_field(output, "evalue"));
}

void html_outputs(struct buffer *out, const struct outputs *outputs, struct html_view *view)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const struct output *output = &outputs->items[i];
        AUTO_BUFFER struct buffer text = {0};
        if (output_is(output, "stream")) {
            bool warning = scan_equals(output_field(output, "name"), "stderr");
            buffer_printf(out, "<div class=\"output %s\">", warning ? "stderr" : "stdout");
            multiline_text(&text, output_field(output, "text"));
            render_plain(out, buffer_view(&text), view);
        } else if (output_is(output, "error")) {
            buffer_add_text(out, "<div class=\"output error\">");
            describe_error(&text, output, view->hide_code);
            render_plain(out, buffer_view(&text), view);
        } else {
            buffer_add_text(out, "<div class=\"output\">");
            add_display(out, output, view);
        }
        buffer_add_text(out, "</div>\n");
    }
}
