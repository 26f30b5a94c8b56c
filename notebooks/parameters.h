/* Parameters as papermill passes them: a cell of assignments, in the kernel's own language. */
#pragma once

#include "notebooks/notebook.h"

#define TAG_PARAMETERS "parameters"
#define TAG_INJECTED "injected-parameters"

/*
 * Sets a member of `parameters`, a JSON object that starts empty. Unless `raw`, True, False, None
 * and numbers are read as Python reads them; anything else is text.
 */
void parameters_set(struct buffer *parameters, const char *name, const char *value, bool raw);

/* Spells in an empty buffer the number that Python would read. False if `typed` is none. */
bool parameters_spell_number(struct buffer *json, const char *typed);

/*
 * Puts the cell of assignments in the place of an earlier one, else after the first cell tagged
 * "parameters", else on top, and records the values in metadata.papermill.
 */
int parameters_inject(struct notebook *notebook, struct bytes parameters, const char *language,
                      struct error *err);

/* The first cell tagged "parameters", or NULL. */
const struct cell *parameters_defaults(const struct notebook *notebook);

/* Whether that cell seems to assign to `name`. */
bool parameters_declare(const struct cell *defaults, const char *name);
