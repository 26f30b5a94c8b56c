#include "notebooks/html/widget.h"

#include "base/base64.h"
#include "base/json_view.h"
#include "notebooks/html/image.h"
#include "notebooks/json_object.h"
#include "notebooks/widgets.h"

#define MAX_DEPTH 16
#define MODEL_PREFIX "IPY_MODEL_"

struct widget {
    struct bytes model, state;
    struct html_view *view;
};

json_t *widget_index(const struct notebook *notebook)
{
    json_t *index = json_object();
    struct bytes models =
        scan_get(scan_get(notebook_get(notebook, "widgets"), WIDGET_STATE_TYPE), "state");
    for (struct bytes key, model; scan_next_member(&models, &key, &model);) {
        AUTO_FREE char *id = scan_dup(key);
        json_object_set_new_nocheck(index, id, json_stringn_nocheck(model.data, model.size));
    }
    return index;
}

static struct widget find(struct bytes reference, struct html_view *view)
{
    AUTO_FREE char *id = scan_dup(reference);
    const char *key = id && starts_with(id, MODEL_PREFIX) ? id + strlen(MODEL_PREFIX) : id;
    struct bytes model = spelled_in(json_object_get(view->widgets, key));
    if (!html_view_spend(view, model.size + KIB))
        model = NO_BYTES;
    return (struct widget){model, scan_get(model, "state"), view};
}

/* A string's text, or a number as it is spelled. */
static void add_value(struct buffer *out, struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!scan_string(&text, value) && scan_type(value) != SCAN_NULL)
        buffer_add_bytes(&text, value);
    html_escape(out, buffer_view(&text));
}

static struct bytes item_at(struct bytes list, struct bytes index)
{
    double left = scan_number(index, -1);
    for (struct bytes item; scan_next_item(&list, &item);)
        if (left-- == 0)
            return item;
    return NO_BYTES;
}

static bool add_widget(struct buffer *out, struct widget widget);

static void add_children(struct buffer *out, struct widget widget)
{
    struct bytes children = scan_get(widget.state, "children"),
                 titles = scan_get(widget.state, "titles");
    for (struct bytes child, title; scan_next_item(&children, &child);) {
        if (scan_next_item(&titles, &title)) {
            buffer_add_text(out, "<b>");
            add_value(out, title);
            buffer_add_text(out, "</b>");
        }
        if (!add_widget(out, find(child, widget.view)))
            buffer_add_text(out, "<span class=\"note\">[a widget that needs Jupyter]</span>");
    }
}

static void add_html(struct buffer *out, struct widget widget)
{
    AUTO_BUFFER struct buffer html = {0};
    scan_string(&html, scan_get(widget.state, "value"));
    buffer_add_text(out, "<div>");
    html_fragment(out, buffer_view(&html), NO_BYTES, widget.view);
    buffer_add_text(out, "</div>");
}

static void add_progress(struct buffer *out, struct widget widget)
{
    double least = scan_number(scan_get(widget.state, "min"), 0);
    buffer_printf(out, "<progress value=\"%g\" max=\"%g\"></progress>",
                  scan_number(scan_get(widget.state, "value"), 0) - least,
                  scan_number(scan_get(widget.state, "max"), 100) - least);
}

static void add_captured(struct buffer *out, struct widget widget)
{
    AUTO(outputs_clear) struct outputs outputs = {0};
    for (struct bytes rest = scan_get(widget.state, "outputs"), item; scan_next_item(&rest, &item);)
        if (scan_type(item) == SCAN_OBJECT)
            outputs_add(&outputs, item);
    html_outputs(out, &outputs, widget.view);
}

static void add_image(struct buffer *out, struct widget widget)
{
    AUTO_BUFFER struct buffer encoded = {0}, content = {0}, url = {0};
    scan_string(&encoded, scan_get(item_at(scan_get(widget.model, "buffers"), BYTES("0")), "data"));
    if (base64_decode(&content, buffer_view(&encoded)) &&
        image_url_of_file(&url, buffer_view(&content)))
        buffer_printf(out, "<img src=\"%s\" alt=\"\">", url.data);
}

static void add_nothing(UNUSED struct buffer *out, UNUSED struct widget widget)
{
}

/* What a control is set to: one value or several, or the labels that are chosen. */
static void add_setting(struct buffer *out, struct widget widget)
{
    struct bytes labels = scan_get(widget.state, "_options_labels");
    struct bytes value = scan_get(widget.state, labels.data ? "index" : "value"), item = value;
    bool several = scan_type(value) == SCAN_ARRAY;
    buffer_add_text(out, "<span class=\"setting\">");
    for (size_t i = 0; several ? scan_next_item(&value, &item) : i == 0; i++) {
        buffer_add_text(out, i ? ", " : "");
        if (scan_type(item) == SCAN_BOOL)
            buffer_add_text(out, scan_bool(item, false) ? "☑" : "☐");
        else if (html_view_spend(widget.view, labels.size))
            add_value(out, labels.data ? item_at(labels, item) : item);
    }
    buffer_add_text(out, "</span>");
}

/* The first row whose ending the model's name has. */
static const struct kind {
    const char *ending, *direction;
    void (*add)(struct buffer *out, struct widget widget);
} KINDS[] = {
    {"HBoxModel", "row", add_children},     {"BoxModel", "column", add_children},
    {"TabModel", "column", add_children},   {"AccordionModel", "column", add_children},
    {"StackModel", "column", add_children}, {"OutputModel", "column", add_captured},
    {"HTMLModel", "row", add_html},         {"HTMLMathModel", "row", add_html},
    {"ProgressModel", "row", add_progress}, {"ImageModel", "row", add_image},
    {"PasswordModel", "row", add_nothing},  {"UploadModel", "row", add_nothing},
    {"/ButtonModel", "row", add_nothing},   {"", "row", add_setting},
};

static bool is_hidden(struct widget widget)
{
    struct bytes layout = find(scan_get(widget.state, "layout"), widget.view).state;
    return scan_equals(scan_get(layout, "visibility"), "hidden") ||
           scan_equals(scan_get(layout, "display"), "none");
}

static bool add_widget(struct buffer *out, struct widget widget)
{
    AUTO_BUFFER struct buffer name = {0};
    scan_string(&name, scan_get(widget.model, "model_module"));
    buffer_add_char(&name, '/');
    scan_string(&name, scan_get(widget.model, "model_name"));
    if (!starts_with(name.data, "@jupyter-widgets/") || widget.view->depth == MAX_DEPTH)
        return false;
    if (is_hidden(widget))
        return true;
    const struct kind *kind = KINDS;
    while (!ends_with(name.data, kind->ending))
        kind++;
    buffer_printf(out, "<div class=\"widget %s\">", kind->direction);
    add_value(out, scan_get(widget.state, "description"));
    widget.view->depth++;
    kind->add(out, widget);
    widget.view->depth--;
    buffer_add_text(out, "</div>");
    return true;
}

bool widget_render(struct buffer *out, struct bytes reference, struct html_view *view)
{
    return add_widget(out, find(scan_get(reference, "model_id"), view));
}
