#include "notebooks/html/style.h"

#include <ctype.h>

#include "notebooks/html/token.h"

#define STYLER_ID "#T_"

/* Each also stands for its longer forms, as "border" does for "border-top-color". */
static const char *const PROPERTIES[] = {
    "background",      "border",         "caption-side",   "color",       "font",
    "max-width",       "min-width",      "opacity",        "padding",     "text-align",
    "text-decoration", "text-transform", "vertical-align", "white-space", "width",
};

static const char *const FUNCTIONS[] = {"rgb", "rgba", "hsl", "hsla", "linear-gradient"};

static bool made_of(struct bytes text, const char *punctuation)
{
    int depth = 0;
    for (const char *at = text.data; at < text.data + text.size; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth < 0 || !(isalnum((unsigned char)*at) || (*at && strchr(punctuation, *at))))
            return false;
    }
    return text.size && depth == 0;
}

static bool property_allowed(struct bytes name, struct bytes value)
{
    if (token_named(name, "display"))
        return token_named(value, "none");
    for (size_t i = 0; i < COUNT_OF(PROPERTIES); i++)
        if (token_named(bytes_first(name, strlen(PROPERTIES[i])), PROPERTIES[i]))
            return made_of(name, "-");
    return false;
}

/* Whether the name that `text` ends in is one of FUNCTIONS. */
static bool function_allowed(struct bytes text)
{
    size_t start = text.size;
    while (start && !strchr(" ,", text.data[start - 1]))
        start--;
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++)
        if (token_named(bytes_after(text, start), FUNCTIONS[i]))
            return true;
    return false;
}

static bool value_allowed(struct bytes value)
{
    if (!made_of(value, " #%.,()-!"))
        return false;
    for (struct bytes before; bytes_split(&value, '(', &before) && value.size;)
        if (!function_allowed(before))
            return false;
    return true;
}

void style_add_declarations(struct buffer *out, struct bytes declarations)
{
    for (struct bytes value, name; bytes_split(&declarations, ';', &value);) {
        if (!bytes_split(&value, ':', &name))
            continue;
        name = bytes_trim(name);
        value = bytes_trim(value);
        if (property_allowed(name, value) && value_allowed(value))
            buffer_printf(out, "%.*s:%.*s;", BYTES_ARG(name), BYTES_ARG(value));
    }
}

/* With no + or ~, a selector can only go down from the id that it starts at. */
static void add_selector(struct buffer *list, struct bytes selector)
{
    if (!bytes_start_with(selector, STYLER_ID) || !made_of(selector, " #._-:>()"))
        return;
    buffer_add_text(list, list->size ? "," : "");
    for (const char *at = selector.data; at < selector.data + selector.size; at++)
        buffer_printf(list, "%c%s", *at, *at == '#' || *at == '.' ? STYLE_PREFIX : "");
}

void style_add_rules(struct buffer *out, struct bytes scored)
{
    for (struct bytes rule, selectors; bytes_split(&scored, '}', &rule);) {
        AUTO_BUFFER struct buffer list = {0};
        if (!bytes_split(&rule, '{', &selectors))
            continue;
        for (struct bytes selector; bytes_split(&selectors, ',', &selector);)
            add_selector(&list, bytes_trim(selector));
        if (!list.size)
            continue;
        buffer_printf(out, "%s{", list.data);
        style_add_declarations(out, rule);
        buffer_add_char(out, '}');
    }
}

void style_add_classes(struct buffer *out, struct bytes names)
{
    size_t start = out->size;
    for (struct bytes name; bytes_split(&names, ' ', &name);)
        if (made_of(name, "_-"))
            buffer_printf(out, "%s" STYLE_PREFIX "%.*s", out->size > start ? " " : "",
                          BYTES_ARG(name));
}
