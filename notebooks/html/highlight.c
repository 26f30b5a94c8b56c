#include "notebooks/html/highlight.h"

#include <ctype.h>

#include "notebooks/html/html.h"

#define MAX_KEYWORD 16

static const struct syntax {
    const char *language;
    const char *quotes;
    const char *keywords; /* each between spaces */
} SYNTAXES[] = {
    {"python", "\"'",
     " False None True and as assert async await break class continue def del elif else except "
     "finally for from global if import in is lambda nonlocal not or pass raise return try while "
     "with yield "},
    {"r", "\"'", " FALSE Inf NA NULL NaN TRUE break else for function if in next repeat while "},
    {"julia", "\"",
     " begin break catch const continue do else elseif end false finally for function if import in "
     "let macro module nothing return struct true try using while "},
};

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

static size_t string_length(struct bytes code)
{
    const char triple[] = {code.data[0], code.data[0], code.data[0], '\0'};
    const char *quote = bytes_start_with(code, triple) ? triple : triple + 2;
    for (size_t at = strlen(quote); at < code.size; at++) {
        if (code.data[at] == '\\')
            at++;
        else if (bytes_start_with(bytes_after(code, at), quote))
            return at + strlen(quote);
        else if (code.data[at] == '\n' && quote != triple)
            return at;
    }
    return code.size;
}

static bool is_keyword(const struct syntax *syntax, struct bytes word)
{
    char spaced[MAX_KEYWORD + 2] = {' '};
    if (word.size > MAX_KEYWORD)
        return false;
    memcpy(spaced + 1, word.data, word.size);
    spaced[word.size + 1] = ' ';
    return memmem(syntax->keywords, strlen(syntax->keywords), spaced, word.size + 2);
}

/* Finds the token that `code` starts with, and returns its CSS class or NULL. */
static const char *read_token(const struct syntax *syntax, struct bytes code, struct bytes *token)
{
    char first = code.data[0];
    if (first == '#') {
        bytes_split(&code, '\n', token);
        return "comment";
    }
    if (first && strchr(syntax->quotes, first)) {
        *token = bytes_first(code, string_length(code));
        return "string";
    }
    bool number = isdigit((unsigned char)first);
    size_t size = 0;
    while (size < code.size && (is_word(code.data[size]) || (number && code.data[size] == '.')))
        size++;
    *token = bytes_first(code, MAX(size, 1));
    return number ? "number" : size && is_keyword(syntax, *token) ? "keyword" : NULL;
}

void html_highlight(struct buffer *out, struct bytes code, const char *language)
{
    const struct syntax *syntax = NULL;
    for (size_t i = 0; language && i < COUNT_OF(SYNTAXES); i++)
        if (same(language, SYNTAXES[i].language))
            syntax = &SYNTAXES[i];
    for (struct bytes token = code; code.size; code = bytes_after(code, token.size)) {
        const char *class = syntax ? read_token(syntax, code, &token) : NULL;
        if (class)
            buffer_printf(out, "<span class=\"%s\">", class);
        html_escape(out, token);
        if (class)
            buffer_add_text(out, "</span>");
    }
}
