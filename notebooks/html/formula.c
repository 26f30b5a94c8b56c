/*
 * Everyday TeX as MathML, which browsers lay out without a script. A formula with anything outside
 * the tables is shown as it was typed, so it is never shown wrong.
 */
#include <ctype.h>

#include "base/assets.h"
#include "base/json_view.h"
#include "base/text.h"
#include "notebooks/html/formula_tables.h"
#include "notebooks/html/html.h"

#define MAX_SIZE (8 * KIB)
#define MAX_DEPTH 32
#define MAX_COLUMNS 64

struct reader {
    struct bytes rest;
    int depth;
    const struct alphabet *alphabet; /* of the letters being read, or NULL */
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

/* notebooks/html/symbols.json has the commands that stand for one thing, grouped by markup. */
static bool add_symbol(struct buffer *out, const char *name, bool stretches)
{
    struct bytes groups = asset_get("notebooks/html/symbols.json");
    for (struct bytes markup, symbols; scan_next_member(&groups, &markup, &symbols);) {
        AUTO_FREE char *symbol = scan_dup(scan_get(symbols, name));
        if (!symbol)
            continue;
        AUTO_FREE char *tag = stretches ? xstrdup("mo") : scan_dup(markup);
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

/* Takes a command of just that name: \right is not the start of \rightarrow. */
static bool take_command(struct reader *r, const char *name)
{
    struct reader ahead = *r;
    if (!take(&ahead, "\\"))
        return false;
    AUTO_FREE char *found = take_name(&ahead);
    if (same(found, name))
        *r = ahead;
    return same(found, name);
}

static void skip_ignored(struct reader *r)
{
    for (size_t i = 0; i < COUNT_OF(IGNORED);)
        i = take_command(r, IGNORED[i]) ? 0 : i + 1;
}

/* What follows \left or \right. */
static bool read_fence(struct buffer *out, struct reader *r)
{
    if (take(r, "."))
        return true;
    if (take(r, "\\")) {
        AUTO_FREE char *name = take_name(r);
        return add_symbol(out, name, true);
    }
    struct bytes fence = take_bytes(r, 1);
    buffer_printf(out, "<mo>%.*s</mo>", BYTES_ARG(fence));
    return fence.size && fence.data[0] && strchr("()[]|", fence.data[0]);
}

static bool read_fenced(struct buffer *out, struct reader *r)
{
    buffer_add_text(out, "<mrow>");
    bool ok =
        read_fence(out, r) && read_row(out, r) && take_command(r, "right") && read_fence(out, r);
    buffer_add_text(out, "</mrow>");
    return ok;
}

/* Takes what stands between `open` and `close`, if that is next. */
static bool take_between(struct reader *r, const char *open, char close, struct bytes *inside)
{
    return take(r, open) && bytes_split(&r->rest, close, inside);
}

static bool table_ends(struct reader r)
{
    return take_command(&r, "end") || !bytes_trim(r.rest).size;
}

static bool read_table(struct buffer *out, struct reader *r, struct bytes columns, bool large)
{
    buffer_printf(out, "<mtable%s>", large ? " displaystyle=\"true\"" : "");
    do {
        buffer_add_text(out, "<mtr>");
        size_t column = 0;
        do {
            char align = columns.data[column % columns.size];
            /* An empty first operand keeps the = of "a &= b" spaced as an infix. */
            buffer_printf(out, "<mtd class=\"%c\">%s", align, align == 'L' ? "<mi></mi>" : "");
            if (column++ == MAX_COLUMNS || !read_row(out, r))
                return false;
            buffer_add_text(out, "</mtd>");
        } while (take(r, "&"));
        buffer_add_text(out, "</mtr>");
        if (!take(r, "\\\\"))
            break;
        struct bytes extra_space;
        if (bytes_start_with(r->rest, "["))
            take_between(r, "[", ']', &extra_space);
    } while (!table_ends(*r));
    buffer_add_text(out, "</mtable>");
    return true;
}

static bool read_columns(struct reader *r, struct bytes *columns)
{
    if (!take_between(r, "{", '}', columns))
        return false;
    AUTO_FREE char *letters = bytes_dup(*columns);
    return columns->size && strspn(letters, "lcr") == columns->size;
}

static bool read_environment(struct buffer *out, struct reader *r)
{
    struct bytes name, ending;
    if (!take_between(r, "{", '}', &name))
        return false;
    struct bytes unstarred = bytes_first(name, name.size - bytes_contain(name, "*"));
    for (size_t i = 0; i < COUNT_OF(ENVIRONMENTS); i++) {
        if (!bytes_is(unstarred, ENVIRONMENTS[i].name))
            continue;
        struct bytes columns = bytes_of(ENVIRONMENTS[i].columns);
        buffer_printf(out, "<mrow><mo>%s</mo>", ENVIRONMENTS[i].open);
        bool ok = (columns.data || read_columns(r, &columns)) &&
                  read_table(out, r, columns, ENVIRONMENTS[i].large);
        buffer_printf(out, "<mo>%s</mo></mrow>", ENVIRONMENTS[i].close);
        return ok && take_command(r, "end") && take_between(r, "{", '}', &ending) &&
               bytes_equal(name, ending);
    }
    return false;
}

/* For what TeX writes in the other order: \sqrt[3]{x} and \overset{above}{x}. */
static bool read_reversed(struct buffer *out, struct reader *r, struct reader *first,
                          const char *tag)
{
    AUTO_BUFFER struct buffer script = {0};
    bool ok =
        first == r ? read_atom(&script, r, false) : read_row(&script, first) && !first->rest.size;
    buffer_printf(out, "<%s>", tag);
    ok = ok && read_atom(out, r, false);
    buffer_printf(out, "%s</%s>", buffer_view(&script).data, tag);
    return ok;
}

static bool read_in_alphabet(struct buffer *out, struct reader *r, const struct alphabet *alphabet)
{
    const struct alphabet *outer = r->alphabet;
    r->alphabet = alphabet;
    bool ok = read_atom(out, r, false);
    r->alphabet = outer;
    return ok;
}

static bool read_command(struct buffer *out, struct reader *r)
{
    AUTO_FREE char *name = take_name(r);
    struct reader degree = *r;
    if (same(name, "left"))
        return read_fenced(out, r);
    if (same(name, "begin"))
        return read_environment(out, r);
    if (same(name, "sqrt") && take_between(r, "[", ']', &degree.rest))
        return read_reversed(out, r, &degree, "mroot");
    if (same(name, "overset") || same(name, "stackrel") || same(name, "underset"))
        return read_reversed(out, r, r, same(name, "underset") ? "munder" : "mover");
    for (size_t i = 0; i < COUNT_OF(ALPHABETS); i++)
        if (same(name, ALPHABETS[i].command))
            return read_in_alphabet(out, r, &ALPHABETS[i]);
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
    return add_symbol(out, name, false);
}

static uint32_t letter_in(const struct alphabet *alphabet, char letter)
{
    const char *stray = strchr(alphabet->strays, letter);
    if (stray)
        return alphabet->places[stray - alphabet->strays];
    return alphabet->capital_a + (uint32_t)(letter >= 'a' ? 26 + letter - 'a' : letter - 'A');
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
    if (letter && c < 0x80 && r->alphabet)
        utf8_encode(out, letter_in(r->alphabet, (char)c));
    else
        html_escape(out, c == '~'    ? BYTES("\u00A0")
                         : c == '-'  ? BYTES("−")
                         : c == '\'' ? BYTES("′")
                                     : text);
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
        skip_ignored(r);
        struct buffer *script = take(r, "_") ? &below : take(r, "^") ? &above : NULL;
        if (!script)
            break;
        ok = !script->size && read_atom(script, r, false);
    }
    bool limits = bytes_start_with(buffer_view(&base), "<mo movablelimits") ||
                  bytes_start_with(buffer_view(&base), "<munder>") ||
                  bytes_start_with(buffer_view(&base), "<mover class=\"brace");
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
    skip_ignored(r);
    struct reader ahead = *r;
    return take(&ahead, "}") || take(&ahead, "&") || take(&ahead, "\\\\") ||
           take_command(&ahead, "right") || table_ends(ahead);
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

/* Takes them from both ends, and returns whether the formula stands on a line of its own. */
static bool take_delimiters(struct reader *r)
{
    static const struct {
        const char *open;
        bool block;
    } DELIMITERS[] = {{"$$", true}, {"$"}, {"\\\\[", true}, {"\\\\("}, {"\\[", true}, {"\\("}};
    for (size_t i = 0; i < COUNT_OF(DELIMITERS); i++) {
        if (take(r, DELIMITERS[i].open)) {
            r->rest.size -= MIN(strlen(DELIMITERS[i].open), r->rest.size);
            return DELIMITERS[i].block;
        }
    }
    return true;
}

/* A formula of several lines needs no environment around them. */
static bool read_whole(struct buffer *out, struct reader r, bool large)
{
    size_t start = out->size;
    struct reader line = r;
    if (read_row(out, &line) && !bytes_trim(line.rest).size)
        return true;
    buffer_truncate(out, start);
    return read_table(out, &r, BYTES("c"), large) && !bytes_trim(r.rest).size;
}

void html_formula(struct buffer *out, struct bytes tex)
{
    struct reader r = {tex};
    bool block = take_delimiters(&r), large = take_command(&r, "displaystyle");
    size_t start = out->size;
    buffer_printf(out, "<math%s>",
                  block   ? " display=\"block\""
                  : large ? " displaystyle=\"true\""
                          : "");
    if (tex.size <= MAX_SIZE && read_whole(out, r, block || large)) {
        buffer_add_text(out, "</math>");
        return;
    }
    buffer_truncate(out, start);
    buffer_add_text(out, "<code class=\"tex\">");
    html_escape(out, tex);
    buffer_add_text(out, "</code>");
}
