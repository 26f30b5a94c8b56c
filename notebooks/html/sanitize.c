#include "notebooks/html/sanitize.h"

#include <ctype.h>
#include <strings.h>

#include "notebooks/html/html.h"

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
    {"kbd"},
    {"li", SIBLING},
    {"mark"},
    {"ol"},
    {"p", SIBLING},
    {"pre"},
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

/* An attribute is kept if its value starts with the prefix of one of its rows. */
static const struct {
    const char *name, *prefix;
} ATTRIBUTES[] = {
    {"align", ""},          {"alt", ""},         {"colspan", ""},      {"height", ""},
    {"rowspan", ""},        {"start", ""},       {"title", ""},        {"width", ""},
    {"href", "#"},          {"href", "http://"}, {"href", "https://"}, {"href", "mailto:"},
    {"src", "data:image/"},
};

struct sanitizer {
    struct buffer *out;
    struct bytes rest;
    const struct element *open[MAX_DEPTH];
    size_t depth;
    bool visible;
};

static bool is_named(struct bytes text, const char *name)
{
    return text.size == strlen(name) && strncasecmp(text.data, name, text.size) == 0;
}

static struct bytes take_until(struct bytes *rest, const char *stops)
{
    size_t size = 0;
    while (size < rest->size && !(rest->data[size] && strchr(stops, rest->data[size])))
        size++;
    struct bytes taken = bytes_first(*rest, size);
    *rest = bytes_after(*rest, size);
    return taken;
}

static bool take(struct bytes *rest, const char *word)
{
    if (!is_named(bytes_first(*rest, strlen(word)), word))
        return false;
    *rest = bytes_after(*rest, strlen(word));
    return true;
}

static void skip_space(struct bytes *rest)
{
    while (rest->size && isspace((unsigned char)rest->data[0]))
        *rest = bytes_after(*rest, 1);
}

static void skip_past(struct bytes *rest, const char *word)
{
    while (rest->size && !take(rest, word))
        *rest = bytes_after(*rest, 1);
}

/* Entities are left for the browser: they stand for characters, never for markup. */
static void add_text(struct buffer *out, struct bytes text)
{
    while (text.size) {
        html_escape(out, take_until(&text, "&"));
        if (take(&text, "&"))
            buffer_add_char(out, '&');
    }
}

static struct bytes take_value(struct bytes *rest)
{
    skip_space(rest);
    if (!take(rest, "="))
        return NO_BYTES;
    skip_space(rest);
    const char *quote = take(rest, "\"") ? "\"" : take(rest, "'") ? "'" : NULL;
    struct bytes value = take_until(rest, quote ? quote : " \t\r\n>");
    if (quote)
        take(rest, quote);
    return value;
}

/* Reads to the end of a tag, and appends the attributes that may stay. */
static void take_attributes(struct bytes *rest, struct buffer *kept)
{
    for (skip_space(rest); rest->size && !take(rest, ">"); skip_space(rest)) {
        if (take(rest, "/"))
            continue;
        struct bytes name = take_until(rest, " \t\r\n=/>"), value = take_value(rest);
        for (size_t i = 0; i < COUNT_OF(ATTRIBUTES); i++) {
            if (!is_named(name, ATTRIBUTES[i].name) ||
                !bytes_start_with(value, ATTRIBUTES[i].prefix))
                continue;
            buffer_printf(kept, " %s=\"", ATTRIBUTES[i].name);
            add_text(kept, value);
            buffer_add_char(kept, '"');
        }
    }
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

static void start_element(struct sanitizer *s, const struct element *element,
                          struct bytes attributes)
{
    if (element->kind == HIDDEN) {
        AUTO_FREE char *end = xasprintf("</%s", element->name);
        skip_past(&s->rest, end);
        skip_past(&s->rest, ">");
        return;
    }
    if (element->kind == SIBLING && s->depth && s->open[s->depth - 1] == element)
        close_down_to(s, s->depth - 1);
    if (element->kind != VOID) {
        if (s->depth == MAX_DEPTH)
            return;
        s->open[s->depth++] = element;
    }
    s->visible |= bytes_contain(attributes, " src=\"");
    buffer_printf(s->out, "<%s%.*s>", written_name(element), BYTES_ARG(attributes));
}

static void take_tag(struct sanitizer *s)
{
    bool ending = take(&s->rest, "/");
    struct bytes name = take_until(&s->rest, " \t\r\n/>");
    AUTO_BUFFER struct buffer attributes = {0};
    take_attributes(&s->rest, &attributes);
    for (const struct element *element = ELEMENTS; element < ELEMENTS + COUNT_OF(ELEMENTS);
         element++) {
        if (!is_named(name, element->name))
            continue;
        if (ending)
            end_element(s, element);
        else
            start_element(s, element, buffer_view(&attributes));
        return;
    }
}

bool html_sanitize(struct buffer *out, struct bytes html)
{
    struct sanitizer s = {.out = out, .rest = html};
    while (s.rest.size) {
        struct bytes text = take_until(&s.rest, "<");
        s.visible |= bytes_trim(text).size > 0;
        add_text(out, text);
        if (take(&s.rest, "<!--"))
            skip_past(&s.rest, "-->");
        else if (!take(&s.rest, "<") || !s.rest.size)
            break;
        else if (isalpha((unsigned char)s.rest.data[0]) || strchr("/!?", s.rest.data[0]))
            take_tag(&s);
        else
            buffer_add_text(out, "&lt;");
    }
    close_down_to(&s, 0);
    return s.visible;
}
