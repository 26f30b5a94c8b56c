/* Notebooks kept as text, in jupytext's forms: scripts cut by `# %%`, Markdown, and MyST. */
#pragma once

#include "notebooks/notebook.h"

/* Whether a file of this name is one. */
bool jupytext_knows(const char *path);

/* Fills an empty notebook. A script with no `# %%` is one cell. Errors say where. */
int jupytext_read(struct notebook *notebook, const char *path, struct bytes text,
                  struct error *err);
