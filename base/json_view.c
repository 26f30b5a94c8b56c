#include "base/json_view.h"

#include <ctype.h>

#include "base/json_view_cursor.h"

static bool fail(struct cursor *c, const char *problem)
{
    c->problem = c->at == c->end ? "the text ends early" : problem;
    return false;
}

static bool eat_digits(struct cursor *c)
{
    const char *start = c->at;
    while (c->at < c->end && isdigit((unsigned char)*c->at))
        c->at++;
    return c->at > start;
}

/* Up to a quote, a backslash or a byte below `least`. Output is mostly this, so 16 go at a time. */
static void eat_plain(struct cursor *c, unsigned char least)
{
    typedef unsigned char block __attribute__((vector_size(16)));
    const char *at = c->at;
    for (block some; c->end - at >= (ptrdiff_t)sizeof some; at += sizeof some) {
        memcpy(&some, at, sizeof some);
        unsigned __int128 stops =
            (unsigned __int128)((some == '"') | (some == '\\') | (some < least));
        if (stops)
            break;
    }
    while (at < c->end && (unsigned char)*at >= least && *at != '"' && *at != '\\')
        at++;
    c->at = at;
}

static bool check_string(struct cursor *c)
{
    if (!eat_token(c, '"'))
        return fail(c, "expected a quoted name");
    for (;;) {
        eat_plain(c, ' ');
        uint32_t character;
        if (eat_any(c, "\""))
            return true;
        if (!eat_any(c, "\\"))
            return fail(c, "a control character or line break is inside a string");
        if (!eat_escape(c, &character))
            return fail(c, "a backslash starts no valid escape");
    }
}

static bool check_scalar(struct cursor *c)
{
    if (!isdigit((unsigned char)peek(c)) &&
        (eat_word(c, "true") || eat_word(c, "false") || eat_word(c, "null") || eat_non_finite(c)))
        return true;
    eat_any(c, "-");
    if (!eat_any(c, "0") && !eat_digits(c))
        return fail(c, "expected a value");
    if (eat_any(c, ".") && !eat_digits(c))
        return fail(c, "expected a digit");
    if (eat_any(c, "eE")) {
        eat_any(c, "+-");
        if (!eat_digits(c))
            return fail(c, "expected a digit");
    }
    return true;
}

static bool check_value(struct cursor *c, int depth)
{
    char first = peek(c);
    if (first == '"')
        return check_string(c);
    if (first != '{' && first != '[')
        return check_scalar(c);
    if (depth == SCAN_MAX_DEPTH)
        return fail(c, "it is nested more than 256 levels deep");
    bool object = first == '{';
    c->at++;
    if (eat_token(c, object ? '}' : ']'))
        return true;
    do {
        if (object && !(check_string(c) && (eat_token(c, ':') || fail(c, "expected ':'"))))
            return false;
        if (!check_value(c, depth + 1))
            return false;
    } while (eat_token(c, ','));
    return eat_token(c, object ? '}' : ']') ||
           fail(c, object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool check_whole(struct cursor *c)
{
    if (!check_value(c, 0))
        return false;
    peek(c);
    return c->at == c->end || fail(c, "more text follows the value");
}

int scan_check(struct bytes text, struct error *err)
{
    struct cursor c = cursor_on(text);
    const char *start = c.at;
    if (check_whole(&c))
        return 0;
    size_t line = 1, column = 1;
    for (const char *at = start; at < c.at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    return error_usage(err, "%s at line %zu, column %zu", c.problem, line, column);
}

bool scan_is_object(struct bytes text)
{
    struct cursor c = cursor_on(text);
    return peek(&c) == '{' && check_whole(&c);
}

enum scan_type scan_type(struct bytes value)
{
    struct cursor c = cursor_on(value);
    switch (peek(&c)) {
    case '\0':
        return SCAN_NONE;
    case 'n':
        return SCAN_NULL;
    case 't':
    case 'f':
        return SCAN_BOOL;
    case '"':
        return SCAN_STRING;
    case '[':
        return SCAN_ARRAY;
    case '{':
        return SCAN_OBJECT;
    default:
        return SCAN_NUMBER;
    }
}

/* Jumps from quote to quote, so that passing a large image costs one memchr. */
static bool skip_string(struct cursor *c)
{
    for (c->at++; c->at < c->end;) {
        const char *quote = memchr(c->at, '"', (size_t)(c->end - c->at));
        if (!quote)
            break;
        const char *slashes = quote;
        while (slashes > c->at && slashes[-1] == '\\')
            slashes--;
        c->at = quote + 1;
        if ((quote - slashes) % 2 == 0)
            return true;
    }
    return false;
}

/* Finds the end of the next value without checking its inside. */
static bool take_value(struct cursor *c, struct bytes *value)
{
    char first = peek(c);
    const char *start = c->at;
    bool whole = true;
    if (first == '"' || first == '{' || first == '[') {
        size_t depth = 0;
        do {
            if (*c->at == '"') {
                whole = skip_string(c);
                continue;
            }
            depth += *c->at == '{' || *c->at == '[';
            depth -= *c->at == '}' || *c->at == ']';
            c->at++;
        } while (whole && depth && c->at < c->end);
        whole = whole && !depth;
    } else {
        whole = check_scalar(c);
    }
    *value = (struct bytes){start, (size_t)(c->at - start)};
    return whole;
}

bool scan_next_item(struct bytes *rest, struct bytes *item)
{
    struct cursor c = cursor_on(*rest);
    if (!(eat_token(&c, '[') || eat_token(&c, ',')) || !take_value(&c, item))
        return false;
    *rest = remaining(&c);
    return true;
}

bool scan_next_member(struct bytes *rest, struct bytes *key, struct bytes *value)
{
    struct cursor c = cursor_on(*rest);
    if (!(eat_token(&c, '{') || eat_token(&c, ',')) || peek(&c) != '"' || !take_value(&c, key) ||
        !eat_token(&c, ':') || !take_value(&c, value))
        return false;
    *rest = remaining(&c);
    return true;
}

struct bytes scan_get(struct bytes object, const char *key)
{
    struct bytes found = NO_BYTES;
    for (struct bytes name, value; scan_next_member(&object, &name, &value);)
        if (scan_equals(name, key))
            found = value;
    return found;
}

bool scan_equals(struct bytes value, const char *text)
{
    struct cursor c = cursor_on(value);
    struct bytes wanted = bytes_of(text);
    if (!eat_token(&c, '"'))
        return false;
    while (c.at < c.end && *c.at != '"') {
        if (wanted.size == 0)
            return false;
        uint32_t have = (unsigned char)*c.at++, want = (unsigned char)*wanted.data;
        size_t size = 1;
        if (have == '\\')
            size = eat_escape(&c, &have) ? utf8_decode(wanted, &want) : 0;
        if (size == 0 || have != want)
            return false;
        wanted = bytes_after(wanted, size);
    }
    return c.at < c.end && wanted.size == 0;
}

bool scan_bool(struct bytes value, bool fallback)
{
    return scan_type(value) == SCAN_BOOL ? bytes_trim(value).data[0] == 't' : fallback;
}

double scan_number(struct bytes value, double fallback)
{
    char digits[400], *end;
    if (scan_type(value) != SCAN_NUMBER || value.size >= sizeof digits)
        return fallback;
    memcpy(digits, value.data, value.size);
    digits[value.size] = '\0';
    double number = strtod(digits, &end);
    return end == digits ? fallback : number;
}

bool scan_string(struct buffer *out, struct bytes value)
{
    struct cursor c = cursor_on(value);
    if (!eat_token(&c, '"'))
        return false;
    for (;;) {
        const char *start = c.at;
        eat_plain(&c, 0);
        buffer_add(out, start, (size_t)(c.at - start));
        uint32_t character;
        if (!eat_any(&c, "\\"))
            return c.at < c.end;
        if (!eat_escape(&c, &character))
            return false;
        utf8_encode(out, character);
    }
}

char *scan_dup(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    return scan_string(&text, value) ? buffer_take(&text) : NULL;
}

struct bytes scan_spelled_head(struct bytes spelled, size_t size)
{
    struct cursor c = cursor_on(spelled);
    const char *start = c.at, *goal = start + MIN(size, spelled.size);
    for (const char *slash; c.at < goal && (slash = memchr(c.at, '\\', (size_t)(goal - c.at)));) {
        uint32_t character;
        c.at = slash + 1;
        eat_escape(&c, &character);
    }
    c.at = MAX(c.at, goal);
    for (int i = 0; i < 3 && c.at < c.end && (*c.at & 0xC0) == 0x80; i++)
        c.at++;
    return (struct bytes){start, (size_t)(c.at - start)};
}
