#include "notebooks/html/report.h"

#include "base/json_tree.h"
#include "notebooks/html/widget.h"

/* Jupyter Book spells these with a hyphen, and nbconvert's manual with an underscore. */
static bool is_removed(const struct cell *cell, const char *part)
{
    AUTO_FREE char *hyphened = xasprintf("remove-%s", part), *scored = xasprintf("remove_%s", part);
    return cell_has_tag(cell, hyphened) || cell_has_tag(cell, scored);
}

/* The error itself may be pages further down, or in a cell that is removed. */
static void add_notice(struct buffer *out, const struct report *report)
{
    if (!report->failure && !report->failed_cells)
        return;
    buffer_add_text(out, "<p class=\"failure\" role=\"alert\">");
    if (report->failure) {
        buffer_add_text(out, "<b>This report is incomplete.</b> Its run stopped early: ");
        html_escape(out, bytes_of(report->failure));
    } else {
        buffer_printf(
            out, "<b>This report may be wrong.</b> %zu of its cells failed, and the run went on.",
            report->failed_cells);
    }
    buffer_add_text(out, "</p>\n");
}

static void add_cell(struct buffer *out, const struct cell *cell, struct html_view *view)
{
    struct cell shown = *cell;
    if (is_removed(cell, "output"))
        shown.outputs = (struct outputs){0};
    bool no_input = is_removed(cell, "input"), hide_code = view->hide_code;
    bool blank = no_input || !bytes_trim(buffer_view(&cell->source)).size;
    if (is_removed(cell, "cell") || (blank && !shown.outputs.count))
        return;
    view->hide_code |= no_input;
    html_cell(out, &shown, view);
    view->hide_code = hide_code;
}

void report_write(struct buffer *out, const struct notebook *notebook, struct report *report)
{
    AUTO_FREE char *language = notebook_language(notebook);
    AUTO_JSON json_t *widgets = widget_index(notebook);
    struct html_view *view = &report->view;
    view->language = language;
    view->widgets = widgets;
    html_page_begin(out, report->title, NO_BYTES, view->trust);
    add_notice(out, report);
    for (size_t i = 0; i < notebook->count; i++)
        add_cell(out, notebook->cells[i], view);
    html_page_end(out);
    view->language = NULL;
    view->widgets = NULL;
}
