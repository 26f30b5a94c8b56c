/* A notebook that has run, as a whole page for a reader. */
#pragma once

#include "notebooks/html/html.h"

struct report {
    const char *title;
    const char *failure;   /* why the run stopped early, or NULL */
    size_t failed_cells;   /* that the run went on from */
    struct html_view view; /* its language and widgets come from the notebook */
};

/* Leaves out what is tagged remove-cell, remove-input or remove-output. */
void report_write(struct buffer *out, const struct notebook *notebook, struct report *report);
