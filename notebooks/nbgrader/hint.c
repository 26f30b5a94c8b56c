#include "notebooks/nbgrader/hint.h"

#include <ctype.h>

#include "base/strings.h"

#define GAP '\1' /* in a message: something interpolated */
#define ELLIPSIS "…"

/* What has been read of one statement. Starts zeroed. */
struct statement {
    int depth;
    size_t commas;        /* between the assertion's arguments */
    size_t message_place; /* the argument that is its message; 0 if it is no assertion */
    int argument_depth;
    bool in_message;
    int message_depth;
    struct buffer message;
    struct strings operands; /* the numbers and strings outside the message */
};

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* A word, a number, a string with its quotes, a comment, or one other character. */
static struct bytes next_token(struct bytes *rest)
{
    const char *text = rest->data;
    size_t size = 1;
    if (text[0] == '"' || text[0] == '\'') {
        size_t quotes = rest->size >= 3 && text[1] == text[0] && text[2] == text[0] ? 3 : 1;
        for (size = quotes; size + quotes <= rest->size && memcmp(text + size, text, quotes) != 0;)
            size += text[size] == '\\' ? 2 : 1;
        size += quotes;
    } else if (text[0] == '#') {
        while (size < rest->size && text[size] != '\n')
            size++;
    } else if (text[0] == '\\') {
        size = 2;
    }
    while (is_word(text[0]) && size < rest->size &&
           (is_word(text[size]) || (isdigit((unsigned char)text[0]) && text[size] == '.' &&
                                    size + 1 < rest->size && is_word(text[size + 1]))))
        size++;
    struct bytes token = bytes_first(*rest, size);
    *rest = bytes_after(*rest, size);
    return token;
}

static struct bytes unquote(struct bytes token)
{
    size_t quotes = token.size >= 6 && token.data[1] == token.data[0] ? 3 : 1;
    token = bytes_after(token, quotes);
    return bytes_first(token, token.size - MIN(token.size, quotes));
}

static void add_gap(struct buffer *message)
{
    if (message->size && message->data[message->size - 1] != GAP)
        buffer_add_char(message, GAP);
}

/* With a gap for each {field} and %s. */
static void add_literal(struct buffer *message, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i], next = i + 1 < text.size ? text.data[i + 1] : '\0';
        if (c == '{' || (c == '%' && next && strchr("sdrfg.", next))) {
            while (++i < text.size &&
                   (c == '{' ? text.data[i] != '}' : !isalpha((unsigned char)text.data[i])))
                continue;
            buffer_add_char(message, GAP);
        } else if (c == '\\') {
            buffer_add_char(message, next == 'n' ? '\n' : next);
            i++;
        } else {
            buffer_add_char(message, c);
        }
    }
}

static void read_word(struct statement *statement, struct bytes word, struct bytes rest)
{
    AUTO_FREE char *name = bytes_dup(word);
    bool keyword = bytes_start_with(bytes_trim(bytes_first(rest, 3)), "=") &&
                   !bytes_start_with(bytes_trim(bytes_first(rest, 3)), "==");
    if (isdigit((unsigned char)name[0])) {
        strings_add(&statement->operands, name);
    } else if (same(name, "raise") || same(name, "stop") ||
               (keyword && statement->depth && (ends_with(name, "msg") || same(name, "hint")))) {
        statement->in_message = true;
    } else if (starts_with(name, "assert") && !statement->depth && !strcasestr(name, "raises")) {
        bool one_operand = same(name, "assert") || strcasestr(name, "true") ||
                           strcasestr(name, "false") || strcasestr(name, "none");
        statement->message_place = one_operand ? 1 : 2;
        statement->argument_depth = !same(name, "assert");
    }
}

static void read_token(struct statement *statement, struct bytes token, struct bytes rest)
{
    char first = token.data[0];
    if ((first == '"' || first == '\'') && !statement->in_message) {
        strings_adopt(&statement->operands, bytes_dup(unquote(token)));
    } else if (first == '"' || first == '\'') {
        if (!statement->message.size)
            statement->message_depth = statement->depth;
        if (statement->depth == statement->message_depth)
            add_literal(&statement->message, unquote(token));
    } else if (first == '+') {
        add_gap(&statement->message);
    } else if (first == ',' && statement->message.size) {
        statement->in_message &= statement->depth > statement->message_depth;
    } else if (first == ',' && statement->depth == statement->argument_depth) {
        statement->in_message = ++statement->commas == statement->message_place;
    } else if (is_word(first) && !statement->in_message) {
        read_word(statement, token, rest);
    } else if (first) {
        statement->depth += !!strchr("([{", first) - !!strchr(")]}", first);
    }
}

/* How much of the failure the message accounts for: 0 unless all its pieces are there in order. */
static size_t match(struct bytes message, struct bytes failure)
{
    size_t size = 0;
    for (struct bytes piece; bytes_split(&message, GAP, &piece); size += piece.size) {
        const char *at = memmem(failure.data, failure.size, piece.data, piece.size);
        if (!at)
            return 0;
        failure = bytes_after(failure, (size_t)(at - failure.data) + piece.size);
    }
    return size;
}

/* The size of the operand that `text` starts with, as a whole word, or 0. */
static size_t operand_at(const char *text, const struct strings *operands)
{
    size_t longest = 0;
    for (size_t i = 0; i < operands->count; i++) {
        size_t size = strlen(operands->items[i]);
        if (starts_with(text, operands->items[i]) && !is_word(text[size]))
            longest = MAX(longest, size);
    }
    return longest;
}

static void add_masked(struct buffer *hint, const struct statement *statement)
{
    const char *start = statement->message.data;
    for (const char *at = start; *at;) {
        size_t masked = *at == GAP                        ? 1
                        : at == start || !is_word(at[-1]) ? operand_at(at, &statement->operands)
                                                          : 0;
        if (masked)
            buffer_add_text(hint, ELLIPSIS);
        else
            buffer_add_char(hint, *at == '\n' ? ' ' : *at);
        at += MAX(masked, 1);
    }
}

void hint_find(struct buffer *hint, struct bytes source, struct bytes failure)
{
    size_t start = hint->size, best = 0;
    while (source.size) {
        struct statement statement = {0};
        while (source.size && (source.data[0] != '\n' || statement.depth > 0)) {
            struct bytes token = next_token(&source);
            read_token(&statement, token, source);
        }
        source = bytes_after(source, 1);

        size_t size = match(buffer_view(&statement.message), failure);
        if (size > best) {
            best = size;
            buffer_truncate(hint, start);
            add_masked(hint, &statement);
        }
        buffer_free(&statement.message);
        strings_free(&statement.operands);
    }
}
