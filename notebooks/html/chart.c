#include "notebooks/html/chart.h"

#include "base/assets.h"
#include "base/json_view.h"

#define PLOTLY_TYPE "application/vnd.plotly.v1+json"

/* `draw` is a function of notebooks/html/chart.js. */
static const struct kind {
    const char *type; /* its start, in quotes, as a bundle spells it */
    const char *draw;
} KINDS[] = {
    {"\"" PLOTLY_TYPE, "drawPlotly"},
    {"\"application/vnd.vega", "drawVega"},
};

static const struct kind *find_chart(struct bytes bundle, struct bytes *data)
{
    for (struct bytes type; scan_next_member(&bundle, &type, data);)
        for (size_t i = 0; i < COUNT_OF(KINDS); i++)
            if (bytes_start_with(type, KINDS[i].type) && scan_type(*data) == SCAN_OBJECT)
                return &KINDS[i];
    return NULL;
}

bool chart_in(struct bytes bundle)
{
    struct bytes data;
    return find_chart(bundle, &data);
}

bool chart_needs_plotly(const struct notebook *notebook)
{
    bool found = bytes_contain(notebook_get(notebook, "widgets"), PLOTLY_TYPE);
    for (size_t i = 0; i < notebook->count; i++)
        for (size_t j = 0; !found && j < notebook->cells[i]->outputs.count; j++)
            found =
                bytes_contain(buffer_view(&notebook->cells[i]->outputs.items[j].json), PLOTLY_TYPE);
    return found;
}

/* A "</script>" in a label must not end the script. */
static void add_json(struct buffer *out, struct bytes value)
{
    AUTO_BUFFER struct buffer strict = {0};
    scan_add_strict(&strict, value, false);
    for (struct bytes rest = buffer_view(&strict), piece; bytes_split(&rest, '<', &piece);)
        buffer_printf(out, "%.*s%s", BYTES_ARG(piece), rest.size ? "\\u003c" : "");
}

bool chart_render(struct buffer *out, struct bytes bundle, struct html_view *view)
{
    struct bytes data;
    const struct kind *kind = find_chart(bundle, &data);
    if (!kind)
        return false;
    if (!view->has_charts)
        buffer_printf(out, "<script>\n%.*s</script>\n<script>\n%.*s</script>\n",
                      BYTES_ARG(view->plotly), BYTES_ARG(asset_get("notebooks/html/chart.js")));
    view->has_charts = true;
    buffer_printf(out, "<div class=\"chart\"></div><script>drawChart(%s, ", kind->draw);
    add_json(out, data);
    buffer_add_text(out, ")</script>");
    return true;
}
