#include "notebooks/html/sanitize.h"

#include "notebooks/html/html.h"
#include "notebooks/html/style.h"
#include "notebooks/html/token.h"

#define MAX_DEPTH 64

enum kind {
    PAIRED,
    SIBLING, /* is often left open, and then ends where the next one starts */
    VOID,    /* has no end tag */
    HIDDEN,  /* is dropped with all that it holds */
};

struct element {
    const char *name;
    enum kind kind;
    const char *written; /* if not its own name */
};

/*
 * A browser closes some elements early, and our end tag would then close the page's own. So div,
 * which pages are made of, is written as an element that they do not use.
 */
static const struct element ELEMENTS[] = {
    {"a"},
    {"b"},
    {"blockquote"},
    {"br", VOID},
    {"caption"},
    {"center"},
    {"code"},
    {"dd", SIBLING},
    {"del"},
    {"details"},
    {"div", PAIRED, "article"},
    {"dl"},
    {"dt", SIBLING},
    {"em"},
    {"figcaption"},
    {"figure"},
    {"font"},
    {"h1"},
    {"h2"},
    {"h3"},
    {"h4"},
    {"h5"},
    {"h6"},
    {"hr", VOID},
    {"i"},
    {"iframe", HIDDEN},
    {"img", VOID},
    {"input", VOID},
    {"ins"},
    {"kbd"},
    {"li", SIBLING},
    {"mark"},
    {"ol"},
    {"p", SIBLING},
    {"pre"},
    {"progress"},
    {"s"},
    {"script", HIDDEN},
    {"small"},
    {"span"},
    {"strong"},
    {"style", HIDDEN},
    {"sub"},
    {"summary"},
    {"sup"},
    {"svg", HIDDEN},
    {"table"},
    {"tbody"},
    {"td", SIBLING},
    {"template", HIDDEN},
    {"tfoot"},
    {"th", SIBLING},
    {"thead"},
    {"title", HIDDEN},
    {"tr", SIBLING},
    {"tt"},
    {"u"},
    {"ul"},
};

/* Attributes that are kept whatever they hold. */
static const char *const ATTRIBUTES[] = {"align",  "alt",   "color", "colspan", "height",
                                         "hidden", "max",   "open",  "rowspan", "start",
                                         "title",  "value", "width"};

static const char *const LINK_SCHEMES[] = {"http://", "https://", "mailto:"};

struct sanitizer {
    struct buffer *out;
    struct bytes rest;
    const struct element *open[MAX_DEPTH];
    size_t depth;
    bool visible;
    bool styled; /* a style sheet was kept, so classes mean something */
};

/* Entities are left for the browser: they stand for characters, never for markup. */
static void add_text(struct buffer *out, struct bytes text)
{
    for (const char *end; text.size && (end = memchr(text.data, '&', text.size));) {
        html_escape(out, bytes_first(text, (size_t)(end - text.data)));
        buffer_add_char(out, '&');
        text = bytes_after(text, (size_t)(end + 1 - text.data));
    }
    html_escape(out, text);
}

static void add_attribute(struct buffer *out, const char *name, const char *prefix,
                          struct bytes value)
{
    buffer_printf(out, " %s=\"%s", name, prefix);
    add_text(out, value);
    buffer_add_char(out, '"');
}

static void add_link(struct buffer *out, struct bytes target)
{
    if (bytes_start_with(target, "#"))
        add_attribute(out, "href", "#" STYLE_PREFIX, bytes_after(target, 1));
    for (size_t i = 0; i < COUNT_OF(LINK_SCHEMES); i++)
        if (bytes_start_with(target, LINK_SCHEMES[i]))
            add_attribute(out, "href", "", target);
}

static bool is_embedded(struct bytes source)
{
    return bytes_start_with(source, "data:image/");
}

static void keep_attribute(struct sanitizer *s, struct bytes name, struct bytes value)
{
    AUTO_BUFFER struct buffer clean = {0};
    if (token_named(name, "href"))
        add_link(s->out, value);
    else if (token_named(name, "src") && is_embedded(value))
        add_attribute(s->out, "src", "", value);
    else if (token_named(name, "id") || token_named(name, "name"))
        add_attribute(s->out, "id", STYLE_PREFIX, value);
    else if (token_named(name, "style"))
        style_add_declarations(&clean, value);
    else if (token_named(name, "class") && s->styled)
        style_add_classes(&clean, value);
    if (clean.size)
        add_attribute(s->out, token_named(name, "style") ? "style" : "class", "",
                      buffer_view(&clean));
    for (size_t i = 0; i < COUNT_OF(ATTRIBUTES); i++)
        if (token_named(name, ATTRIBUTES[i]))
            add_attribute(s->out, ATTRIBUTES[i], "", value);
}

static const char *written_name(const struct element *element)
{
    return element->written ? element->written : element->name;
}

static void close_down_to(struct sanitizer *s, size_t depth)
{
    while (s->depth > depth)
        buffer_printf(s->out, "</%s>", written_name(s->open[--s->depth]));
}

static void end_element(struct sanitizer *s, const struct element *element)
{
    for (size_t i = s->depth; i-- > 0;) {
        if (s->open[i] == element) {
            close_down_to(s, i);
            return;
        }
    }
}

static void keep_notebook(struct sanitizer *s, struct bytes scored)
{
    AUTO_BUFFER struct buffer rules = {0};
    style_add_rules(&rules, scored);
    if (rules.size)
        buffer_printf(s->out, "<style>%s</style>", rules.data);
    s->styled |= rules.size > 0;
}

/* A form's controls go, but a task list's boxes are its content. */
static void add_checkbox(struct sanitizer *s, const struct html_token *tag)
{
    if (token_named(token_attribute(tag, "type"), "checkbox") &&
        token_attribute(tag, "disabled").data)
        buffer_printf(s->out, "<span class=\"task\">%s</span>",
                      token_attribute(tag, "checked").data ? "☑" : "☐");
}

static void add_missing_image(struct sanitizer *s, const struct html_token *tag)
{
    buffer_add_text(s->out, "<span class=\"note\">[image not included: ");
    add_text(s->out, token_attribute(tag, "src"));
    buffer_add_text(s->out, "]</span>");
}

static void open_element(struct sanitizer *s, const struct element *element,
                         struct bytes attributes)
{
    if (element->kind == SIBLING && s->depth && s->open[s->depth - 1] == element)
        close_down_to(s, s->depth - 1);
    if (element->kind != VOID) {
        if (s->depth == MAX_DEPTH)
            return;
        s->open[s->depth++] = element;
    }
    buffer_printf(s->out, "<%s", written_name(element));
    for (struct bytes name, value; token_next_attribute(&attributes, &name, &value);)
        keep_attribute(s, name, value);
    buffer_add_char(s->out, '>');
}

static void start_element(struct sanitizer *s, const struct element *element,
                          const struct html_token *tag)
{
    bool is_image = same(element->name, "img");
    s->visible |= is_image;
    if (same(element->name, "style"))
        keep_notebook(s, token_skip_content(&s->rest, element->name));
    else if (element->kind == HIDDEN)
        token_skip_content(&s->rest, element->name);
    else if (same(element->name, "input"))
        add_checkbox(s, tag);
    else if (is_image && !is_embedded(token_attribute(tag, "src")))
        add_missing_image(s, tag);
    else
        open_element(s, element, tag->attributes);
}

static const struct element *element_named(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(ELEMENTS); i++)
        if (token_named(name, ELEMENTS[i].name))
            return &ELEMENTS[i];
    return NULL;
}

bool html_sanitize(struct buffer *out, struct bytes html)
{
    struct sanitizer s = {.out = out, .rest = html};
    for (struct html_token token; token_next(&s.rest, &token);) {
        const struct element *element = element_named(token.name);
        if (token.kind == TOKEN_TEXT) {
            s.visible |= bytes_trim(token.whole).size > 0;
            add_text(out, token.whole);
        } else if (element && token.kind == TOKEN_START) {
            start_element(&s, element, &token);
        } else if (element) {
            end_element(&s, element);
        }
    }
    close_down_to(&s, 0);
    return s.visible;
}
