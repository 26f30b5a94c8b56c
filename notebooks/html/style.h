/*
 * The part of untrusted CSS that only colours and aligns. What is written holds no quote, escape,
 * URL or dollar sign, and cannot move an element out of its place.
 */
#pragma once

#include "base/buffer.h"

/* Goes before each id and class, so that none can be one of the page's own. */
#define STYLE_PREFIX "nb-"

/* Appends the declarations that may stay, each ending in a semicolon. */
void style_add_declarations(struct buffer *out, struct bytes declarations);

/* Appends the rules of a style sheet that reach only into a table of pandas's Styler. */
void style_add_rules(struct buffer *out, struct bytes scored);

/* Appends a class attribute's names, with the prefix. */
void style_add_classes(struct buffer *out, struct bytes names);
