/* Notebooks as HTML that needs no other file. Every function appends to `out`. */
#pragma once

#include "notebooks/notebook.h"

enum html_trust {
    /*
     * No script runs and nothing is fetched. HTML is rebuilt from a short list of plain elements,
     * so it cannot restyle or escape its own box, and the page's content policy is a second lock.
     */
    HTML_UNTRUSTED,

    /* HTML and scripts in cells and outputs are passed on as they are. */
    HTML_TRUSTED,
};

/* Safe in text and in a quoted attribute. Malformed UTF-8 is repaired. */
void html_escape(struct buffer *out, struct bytes text);

/* Text as a terminal would leave it: colours, carriage returns, backspaces. Goes inside <pre>. */
void html_terminal(struct buffer *out, struct bytes text);

/* TeX, with any dollar signs around it, as MathML. What cannot be converted is shown as typed. */
void html_formula(struct buffer *out, struct bytes tex);

/* GitHub's Markdown. `attachments` is a cell's, or NO_BYTES. */
void html_markdown(struct buffer *out, struct bytes text, struct bytes attachments,
                   enum html_trust trust);

/* A <section class="cell">, with source and outputs. `language` picks the colouring, or is NULL. */
void html_cell(struct buffer *out, const struct cell *cell, const char *language,
               enum html_trust trust);

/*
 * Everything up to and from the content of <main>. `style` is CSS to follow
 * notebooks/html/page.css, or NO_BYTES; it can use that file's --text, --faint, --line, --panel,
 * --good and --bad colours.
 */
void html_page_begin(struct buffer *out, const char *title, struct bytes style,
                     enum html_trust trust);
void html_page_end(struct buffer *out);

/* A whole page. */
void html_notebook(struct buffer *out, const struct notebook *notebook, const char *title,
                   enum html_trust trust);
