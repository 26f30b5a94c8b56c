/*
 * HTML cut loosely into tags and text, in one pass and with no memory. Tokens are views of the
 * input, and entities stay as they are spelled.
 *
 * gumbo, the usual library, cannot serve, because a student writes this input: it aborts the
 * process on `<table><svg><desc><![CDATA[y]]>x`, and its time grows with the square of the nesting.
 */
#pragma once

#include "base/buffer.h"

enum token_kind {
    TOKEN_TEXT,
    TOKEN_START,
    TOKEN_END,
    TOKEN_COMMENT,
};

struct html_token {
    enum token_kind kind;
    struct bytes whole;
    struct bytes name, attributes; /* of a tag */
};

/* Each moves `rest` on, and is false at its end. */
bool token_next(struct bytes *rest, struct html_token *token);
bool token_next_attribute(struct bytes *rest, struct bytes *name, struct bytes *value);

/* The value of the first attribute of that name, or NO_BYTES. */
struct bytes token_attribute(const struct html_token *tag, const char *name);

/* After a start tag: moves `rest` past that element's end tag, and returns what lay between. */
struct bytes token_skip_content(struct bytes *rest, const char *name);

/* In either case. */
bool token_named(struct bytes text, const char *name);
