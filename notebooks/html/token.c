#include "notebooks/html/token.h"

#include <ctype.h>
#include <strings.h>

#define SPACE " \t\r\n\f"

bool token_named(struct bytes text, const char *name)
{
    return text.size == strlen(name) && strncasecmp(text.data, name, text.size) == 0;
}

static struct bytes take_while(struct bytes *rest, const char *set, bool inside)
{
    size_t size = 0;
    while (size < rest->size && (rest->data[size] && strchr(set, rest->data[size])) == inside)
        size++;
    struct bytes taken = bytes_first(*rest, size);
    *rest = bytes_after(*rest, size);
    return taken;
}

static bool take(struct bytes *rest, const char *word)
{
    if (!token_named(bytes_first(*rest, strlen(word)), word))
        return false;
    *rest = bytes_after(*rest, strlen(word));
    return true;
}

/* Returns what came before the word. */
static struct bytes take_past(struct bytes *rest, const char *word)
{
    struct bytes before = {rest->data, 0};
    for (; rest->size && !take(rest, word); before.size++)
        *rest = bytes_after(*rest, 1);
    return before;
}

bool token_next_attribute(struct bytes *rest, struct bytes *name, struct bytes *value)
{
    take_while(rest, SPACE "/", true);
    if (!rest->size || take(rest, ">"))
        return false;
    *name = take_while(rest, SPACE "=/>", false);
    *value = bytes_first(*rest, 0);
    take_while(rest, SPACE, true);
    if (take(rest, "=")) {
        take_while(rest, SPACE, true);
        *value = take(rest, "\"")  ? take_past(rest, "\"")
                 : take(rest, "'") ? take_past(rest, "'")
                                   : take_while(rest, SPACE ">", false);
    }
    return true;
}

struct bytes token_attribute(const struct html_token *tag, const char *name)
{
    for (struct bytes rest = tag->attributes, key, value;
         token_next_attribute(&rest, &key, &value);)
        if (token_named(key, name))
            return value;
    return NO_BYTES;
}

static bool starts_tag(struct bytes text)
{
    return text.size > 1 && text.data[0] == '<' && text.data[1] &&
           (isalpha((unsigned char)text.data[1]) || strchr("/!?", text.data[1]));
}

bool token_next(struct bytes *rest, struct html_token *token)
{
    *token = (struct html_token){TOKEN_TEXT, *rest};
    if (take(rest, "<!--")) {
        token->kind = TOKEN_COMMENT;
        take_past(rest, "-->");
    } else if (starts_tag(*rest)) {
        take(rest, "<");
        token->kind = take(rest, "/") ? TOKEN_END : TOKEN_START;
        token->name = take_while(rest, SPACE "/>", false);
        token->attributes = *rest;
        for (struct bytes name, value; token_next_attribute(rest, &name, &value);)
            continue;
        token->attributes.size -= rest->size;
    } else {
        take(rest, "<");
        take_while(rest, "<", false);
    }
    token->whole.size -= rest->size;
    return token->whole.size;
}

struct bytes token_skip_content(struct bytes *rest, const char *name)
{
    AUTO_FREE char *end = xasprintf("</%s", name);
    struct bytes content = take_past(rest, end);
    take_past(rest, ">");
    return content;
}
