/*
 * Everyday TeX as MathML, which browsers lay out without a script. A formula with anything outside
 * the tables here is shown as it was typed, so it is never shown wrong.
 */
#include <ctype.h>

#include "base/assets.h"
#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/html/html.h"

#define MAX_SIZE (8 * KIB)
#define MAX_DEPTH 32

struct reader {
    struct bytes rest;
    int depth;
};

/* Commands with arguments: the markup before and after them. */
static const struct {
    const char *name;
    int arguments; /* or 0 for one that is text */
    const char *before, *after;
} COMMANDS[] = {
    {"frac", 2, "<mfrac>", "</mfrac>"},
    {"dfrac", 2, "<mfrac>", "</mfrac>"},
    {"binom", 2, "<mrow><mo>(</mo><mfrac linethickness=\"0\">", "</mfrac><mo>)</mo></mrow>"},
    {"sqrt", 1, "<msqrt>", "</msqrt>"},
    {"hat", 1, "<mover accent=\"true\">", "<mo>^</mo></mover>"},
    {"bar", 1, "<mover accent=\"true\">", "<mo>¯</mo></mover>"},
    {"tilde", 1, "<mover accent=\"true\">", "<mo>~</mo></mover>"},
    {"dot", 1, "<mover accent=\"true\">", "<mo>˙</mo></mover>"},
    {"vec", 1, "<mover accent=\"true\">", "<mo>→</mo></mover>"},
    {"overline", 1, "<mrow class=\"overline\">", "</mrow>"},
    {"mathbf", 1, "<mrow class=\"bold\">", "</mrow>"},
    {"mathrm", 1, "<mrow class=\"upright\">", "</mrow>"},
    {"text", 0, "<mtext>", "</mtext>"},
    {"operatorname", 0, "<mo>", "</mo>"},
};

static bool read_row(struct buffer *out, struct reader *r);
static bool read_atom(struct buffer *out, struct reader *r, bool whole_number);

static bool take(struct reader *r, const char *word)
{
    r->rest = bytes_trim(r->rest);
    if (!bytes_start_with(r->rest, word))
        return false;
    r->rest = bytes_after(r->rest, strlen(word));
    return true;
}

static struct bytes take_bytes(struct reader *r, size_t size)
{
    struct bytes taken = bytes_first(r->rest, size);
    r->rest = bytes_after(r->rest, size);
    return taken;
}

static bool read_text(struct buffer *out, struct reader *r)
{
    struct bytes text;
    if (!take(r, "{") || !bytes_split(&r->rest, '}', &text) || bytes_contain(text, "\\"))
        return false;
    html_escape(out, text);
    return true;
}

/* notebooks/html/symbols.json has the commands that stand for one thing, grouped by their markup.
 */
static bool add_symbol(struct buffer *out, const char *name)
{
    struct bytes groups = asset_get("notebooks/html/symbols.json");
    for (struct bytes markup, symbols; scan_next_member(&groups, &markup, &symbols);) {
        AUTO_FREE char *symbol = scan_dup(scan_get(symbols, name));
        if (!symbol)
            continue;
        AUTO_FREE char *tag = scan_dup(markup);
        buffer_printf(out, "<%s>%s</%.*s>", tag, symbol, (int)strcspn(tag, " "), tag);
        return true;
    }
    return false;
}

static char *take_name(struct reader *r)
{
    size_t size = 0;
    while (size < r->rest.size && isalpha((unsigned char)r->rest.data[size]))
        size++;
    return bytes_dup(take_bytes(r, MAX(size, 1)));
}

/* What follows \left or \right. */
static bool read_fence(struct buffer *out, struct reader *r)
{
    if (take(r, "."))
        return true;
    take(r, "\\");
    struct bytes fence = take_bytes(r, 1);
    buffer_printf(out, "<mo>%.*s</mo>", BYTES_ARG(fence));
    return fence.size && fence.data[0] && strchr("()[]{}|", fence.data[0]);
}

static bool read_command(struct buffer *out, struct reader *r)
{
    AUTO_FREE char *name = take_name(r);
    if (same(name, "left")) {
        buffer_add_text(out, "<mrow>");
        bool ok =
            read_fence(out, r) && read_row(out, r) && take(r, "\\right") && read_fence(out, r);
        buffer_add_text(out, "</mrow>");
        return ok;
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (!same(name, COMMANDS[i].name))
            continue;
        buffer_add_text(out, COMMANDS[i].before);
        bool ok = COMMANDS[i].arguments ? !take(r, "[") : read_text(out, r);
        for (int n = 0; n < COMMANDS[i].arguments; n++)
            ok = ok && read_atom(out, r, false);
        buffer_add_text(out, COMMANDS[i].after);
        return ok;
    }
    return add_symbol(out, name);
}

static bool read_character(struct buffer *out, struct reader *r, bool whole_number)
{
    uint32_t c;
    size_t size = r->rest.size ? utf8_decode(r->rest, &c) : 0;
    if (!size || (c < 0x80 && strchr("}^_&$#%", (int)c)))
        return false;
    bool digit = c < 0x80 && isdigit((int)c), letter = c >= 0x80 || isalpha((int)c);
    while (digit && whole_number && size < r->rest.size &&
           (isdigit((unsigned char)r->rest.data[size]) || r->rest.data[size] == '.'))
        size++;
    const char *tag = digit ? "mn" : letter ? "mi" : "mo";
    struct bytes text = take_bytes(r, size);
    buffer_printf(out, "<%s%s>", tag, digit || letter ? "" : " stretchy=\"false\"");
    html_escape(out, c == '-' ? BYTES("−") : c == '\'' ? BYTES("′") : text);
    buffer_printf(out, "</%s>", tag);
    return true;
}

/* Appends exactly one element. As an argument, TeX takes one digit and not the whole number. */
static bool read_atom(struct buffer *out, struct reader *r, bool whole_number)
{
    if (++r->depth > MAX_DEPTH)
        return false;
    bool ok = take(r, "{")    ? read_row(out, r) && take(r, "}")
              : take(r, "\\") ? read_command(out, r)
                              : read_character(out, r, whole_number);
    r->depth--;
    return ok;
}

static bool read_scripted(struct buffer *out, struct reader *r)
{
    static const char *const TAGS[2][4] = {{NULL, "msub", "msup", "msubsup"},
                                           {NULL, "munder", "mover", "munderover"}};
    AUTO_BUFFER struct buffer base = {0}, below = {0}, above = {0};
    bool ok = read_atom(&base, r, true);
    while (ok) {
        struct buffer *script = take(r, "_") ? &below : take(r, "^") ? &above : NULL;
        if (!script)
            break;
        ok = !script->size && read_atom(script, r, false);
    }
    bool limits = bytes_start_with(buffer_view(&base), "<mo movablelimits");
    const char *tag = TAGS[limits][(below.size > 0) + 2 * (above.size > 0)];
    if (tag)
        buffer_printf(out, "<%s>%s%s%s</%s>", tag, buffer_view(&base).data,
                      buffer_view(&below).data, buffer_view(&above).data, tag);
    else
        buffer_add_bytes(out, buffer_view(&base));
    return ok;
}

static bool row_ends(struct reader *r)
{
    struct reader ahead = *r;
    if (take(&ahead, "\\right"))
        return !ahead.rest.size || !bytes_start_with(ahead.rest, "arrow");
    return take(&ahead, "}") || !ahead.rest.size;
}

static bool read_row(struct buffer *out, struct reader *r)
{
    buffer_add_text(out, "<mrow>");
    while (!row_ends(r))
        if (!read_scripted(out, r))
            return false;
    buffer_add_text(out, "</mrow>");
    return true;
}

void html_formula(struct buffer *out, struct bytes tex)
{
    struct reader r = {tex};
    size_t fence = take(&r, "$$") ? 2 : take(&r, "$") ? 1 : 0;
    r.rest = bytes_first(r.rest, r.rest.size - MIN(fence, r.rest.size));
    bool large = take(&r, "\\displaystyle");
    size_t start = out->size;
    buffer_printf(out, "<math%s>",
                  fence == 2 ? " display=\"block\""
                  : large    ? " displaystyle=\"true\""
                             : "");
    if (tex.size <= MAX_SIZE && read_row(out, &r) && bytes_trim(r.rest).size == 0) {
        buffer_add_text(out, "</math>");
        return;
    }
    buffer_truncate(out, start);
    buffer_add_text(out, "<code class=\"tex\">");
    html_escape(out, tex);
    buffer_add_text(out, "</code>");
}
