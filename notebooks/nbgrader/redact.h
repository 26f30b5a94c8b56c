/*
 * Makes a graded notebook fit for its author to see. Hidden tests and mark schemes leave the
 * source, a cell with hidden tests loses its outputs, and any other output loses the lines that
 * quote one, as a traceback through a hidden helper does.
 */
#pragma once

#include "notebooks/nbgrader/master.h"

void redact(struct notebook *notebook, const struct master *master);

/* For when the tests are to be revealed. */
void redact_mark_schemes(struct notebook *notebook, const struct master *master);
