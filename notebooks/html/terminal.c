/* Terminal text as HTML. */
#include "base/text.h"
#include "notebooks/html/html.h"

#define MAX_PARAMETERS 16
#define DEFAULT_COLOUR (-1)
#define TRUE_COLOUR (1 << 24) /* marks 0xRRGGBB; without it a colour is an index of 256 */

struct pen {
    int ink, paper;
    bool bold, italic, underline;
};

static const struct pen PLAIN = {DEFAULT_COLOUR, DEFAULT_COLOUR};

void html_escape(struct buffer *out, struct bytes text)
{
    static const char *const ENTITIES[128] = {
        ['&'] = "&amp;",  ['<'] = "&lt;",   ['>'] = "&gt;",
        ['"'] = "&quot;", ['\''] = "&#39;", ['\0'] = "",
    };
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= COUNT_OF(ENTITIES) || !ENTITIES[c])
            continue;
        utf8_repair(out, (struct bytes){text.data + start, i - start});
        buffer_add_text(out, ENTITIES[c]);
        start = i + 1;
    }
    utf8_repair(out, bytes_after(text, start));
}

/* Leaves what stays visible: a return starts its line again, and a backspace takes back a letter.
 */
static void apply_motions(struct buffer *out, struct bytes text)
{
    char *start = buffer_reserve(out, text.size), *line = start, *at = start;
    bool returned = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '\b') {
            while (at > line && (*--at & 0xC0) == 0x80)
                continue;
        } else if (c != '\r') {
            at = returned && c != '\n' ? line : at;
            *at++ = c;
            line = c == '\n' ? at : line;
        }
        returned = c == '\r';
    }
    buffer_commit(out, (size_t)(at - start));
}

static void add_colour(struct buffer *out, const char *property, int colour)
{
    static const int LEVELS[] = {0, 95, 135, 175, 215, 255};
    if (colour == DEFAULT_COLOUR)
        return;
    if (colour < 16) {
        buffer_printf(out, "%s:var(--ansi%d);", property, colour % 8);
        return;
    }
    int cube = colour - 16;
    if (colour < 232)
        colour = LEVELS[cube / 36] << 16 | LEVELS[cube / 6 % 6] << 8 | LEVELS[cube % 6];
    else if (colour < 256)
        colour = (8 + (colour - 232) * 10) * 0x010101;
    buffer_printf(out, "%s:#%06x;", property, (unsigned)colour & 0xFFFFFF);
}

static void add_run(struct buffer *out, const struct pen *pen, struct bytes text)
{
    AUTO_BUFFER struct buffer style = {0}, visible = {0};
    text_strip_ansi(&visible, text);
    if (!visible.size)
        return;
    add_colour(&style, "color", pen->ink);
    add_colour(&style, "background", pen->paper);
    buffer_printf(&style, "%s%s%s", pen->bold ? "font-weight:bold;" : "",
                  pen->italic ? "font-style:italic;" : "",
                  pen->underline ? "text-decoration:underline;" : "");
    if (style.size)
        buffer_printf(out, "<span style=\"%s\">", style.data);
    html_escape(out, buffer_view(&visible));
    if (style.size)
        buffer_add_text(out, "</span>");
}

/* Reads the colour that starts at codes[0], which is 30 to 49 or 90 to 107. Returns its length. */
static size_t set_colour(struct pen *pen, const int *codes, size_t count)
{
    int group = codes[0] / 10, index = codes[0] % 10;
    int *colour = group == 3 || group == 9 ? &pen->ink : &pen->paper;
    if (index == 8 && count >= 3 && codes[1] == 5) {
        *colour = codes[2];
        return 3;
    }
    if (index == 8 && count >= 5 && codes[1] == 2) {
        *colour = TRUE_COLOUR | codes[2] << 16 | codes[3] << 8 | codes[4];
        return 5;
    }
    *colour = index < 8 ? index : DEFAULT_COLOUR;
    return 1;
}

static void set_pen(struct pen *pen, const int *codes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int code = codes[i];
        if (code == 0)
            *pen = PLAIN;
        else if (code == 1 || code == 22)
            pen->bold = code == 1;
        else if (code == 3 || code == 23)
            pen->italic = code == 3;
        else if (code == 4 || code == 24)
            pen->underline = code == 4;
        else if ((code >= 30 && code <= 49) || (code >= 90 && code <= 107))
            i += set_colour(pen, codes + i, count - i) - 1;
    }
}

/* If `text` starts with ESC [ numbers m, changes the pen and returns that length; else 0. */
static size_t read_pen(struct pen *pen, struct bytes text)
{
    int codes[MAX_PARAMETERS] = {0};
    size_t count = 1;
    for (size_t i = 2; bytes_start_with(text, "\033[") && i < text.size; i++) {
        char c = text.data[i];
        if (c >= '0' && c <= '9') {
            codes[count - 1] = MIN(codes[count - 1] * 10 + c - '0', 255);
        } else if (c == ';' && count < MAX_PARAMETERS) {
            count++;
        } else if (c == 'm') {
            set_pen(pen, codes, count);
            return i + 1;
        } else {
            break;
        }
    }
    return 0;
}

void html_terminal(struct buffer *out, struct bytes text)
{
    AUTO_BUFFER struct buffer screen = {0};
    apply_motions(&screen, text);
    struct pen pen = PLAIN;
    const char *run = screen.data, *end = run + screen.size;
    for (const char *at = run; (at = memchr(at, '\033', (size_t)(end - at)));) {
        struct pen before = pen;
        size_t size = read_pen(&pen, (struct bytes){at, (size_t)(end - at)});
        if (size) {
            add_run(out, &before, (struct bytes){run, (size_t)(at - run)});
            run = at + size;
        }
        at += MAX(size, 1);
    }
    add_run(out, &pen, (struct bytes){run, (size_t)(end - run)});
}
