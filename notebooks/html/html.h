/* Notebooks as HTML that needs no other file. Every function appends to `out`. */
#pragma once

#include <jansson.h>

#include "notebooks/notebook.h"

#define IMAGE_MAX_SIZE (32 * MIB)

enum html_trust {
    /*
     * No script runs and nothing is fetched. HTML is rebuilt from a short list of plain elements,
     * so it can colour its own box but not leave it, and the page's content policy is a second
     * lock.
     */
    HTML_UNTRUSTED,

    /* HTML and scripts in cells and outputs are passed on as they are. */
    HTML_TRUSTED,
};

/* Appends the file that an <img> links to. `path` is as linked, relative or not, and is no URL. */
typedef bool image_reader(void *context, const char *path, struct buffer *content);

/* How cells are shown. One view serves a whole page. All is optional, and borrowed. */
struct html_view {
    const char *language; /* picks the colouring of code */
    enum html_trust trust;
    image_reader *read_image;
    void *context;
    bool hide_code;
    const json_t *widgets; /* from widget_index */
    struct bytes plotly;   /* plotly.js itself; without it a chart fetches that from its makers */

    /* These start at zero. */
    size_t spent, scripts_left_out;
    unsigned depth; /* of widgets within widgets */
    bool has_charts;
};

/* Counts bytes that the page takes in by reference, as often as it likes. False once too many. */
bool html_view_spend(struct html_view *view, size_t size);

/* Safe in text and in a quoted attribute. Malformed UTF-8 is repaired. */
void html_escape(struct buffer *out, struct bytes text);

/* Text as a terminal would leave it: colours, carriage returns, backspaces. Goes inside <pre>. */
void html_terminal(struct buffer *out, struct bytes text);

/* TeX, with its delimiters, as MathML. What cannot be converted is shown as typed. */
void html_formula(struct buffer *out, struct bytes tex);

/* `attachments` is a cell's, or NO_BYTES. The first returns whether anything is visible. */
bool html_fragment(struct buffer *out, struct bytes html, struct bytes attachments,
                   struct html_view *view);
void html_markdown(struct buffer *out, struct bytes text, struct bytes attachments,
                   struct html_view *view);

void html_outputs(struct buffer *out, const struct outputs *outputs, struct html_view *view);

/* A <section class="cell">, with source and outputs. Tags hide nothing here. */
void html_cell(struct buffer *out, const struct cell *cell, struct html_view *view);

/*
 * Everything up to and from the content of <main>. `style` is CSS to follow
 * notebooks/html/page.css, or NO_BYTES; it can use that file's --text, --faint, --line, --panel,
 * --good and --bad colours.
 */
void html_page_begin(struct buffer *out, const char *title, struct bytes style,
                     enum html_trust trust);
void html_page_end(struct buffer *out);
