/* JSON's tokens, for json_view.c and json_view_write.c alone. Inline, since every message passes
 * through. */
#pragma once

#include <ctype.h>

#include "base/text.h"

struct cursor {
    const char *at;
    const char *end;
    const char *problem;
};

static inline struct cursor cursor_on(struct bytes text)
{
    const char *start = text.data ? text.data : "";
    return (struct cursor){start, start + text.size, NULL};
}

static inline struct bytes remaining(const struct cursor *c)
{
    return (struct bytes){c->at, (size_t)(c->end - c->at)};
}

static inline bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The next character that is not white space, or NUL at the end. */
static inline char peek(struct cursor *c)
{
    while (c->at < c->end && is_space(*c->at))
        c->at++;
    return c->at < c->end ? *c->at : '\0';
}

static inline bool eat_any(struct cursor *c, const char *choices)
{
    if (c->at == c->end || !*c->at || !strchr(choices, *c->at))
        return false;
    c->at++;
    return true;
}

static inline bool eat_token(struct cursor *c, char token)
{
    if (peek(c) != token)
        return false;
    c->at++;
    return true;
}

static inline bool eat_word(struct cursor *c, const char *word)
{
    if (!bytes_start_with(remaining(c), word))
        return false;
    c->at += strlen(word);
    return true;
}

static inline bool eat_non_finite(struct cursor *c)
{
    return eat_word(c, "NaN") || eat_word(c, "Infinity") || eat_word(c, "-Infinity");
}

static inline bool eat_hex4(struct cursor *c, uint32_t *value)
{
    *value = 0;
    for (int i = 0; i < 4; i++, c->at++) {
        if (c->at == c->end || !isxdigit((unsigned char)*c->at))
            return false;
        *value = *value << 4 | (uint32_t)(*c->at <= '9' ? *c->at - '0' : (*c->at | 32) - 'a' + 10);
    }
    return true;
}

/* Reads what follows a backslash, joining a surrogate pair. */
static inline bool eat_escape(struct cursor *c, uint32_t *character)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (eat_any(c, names)) {
        *character = (uint32_t)meanings[strchr(names, c->at[-1]) - names];
        return true;
    }
    if (!eat_any(c, "u") || !eat_hex4(c, character))
        return false;
    if (*character < 0xD800 || *character > 0xDFFF)
        return true;
    struct cursor pair = *c;
    uint32_t low;
    if (*character < 0xDC00 && eat_word(&pair, "\\u") && eat_hex4(&pair, &low) && low >= 0xDC00 &&
        low <= 0xDFFF) {
        *character = 0x10000 + ((*character & 0x3FF) << 10 | (low & 0x3FF));
        *c = pair;
    } else {
        *character = UTF8_REPLACEMENT;
    }
    return true;
}
